"""Reading X in a fit, and then new rows in the same format."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from sklearn.utils import assert_all_finite, check_array, get_tags
from sklearn.utils.validation import validate_data

from lapmcm._inputs._containers import materialize
from lapmcm._inputs._features import check_magnitude, checked_rows, tidied
from lapmcm._inputs._names import Names
from lapmcm._inputs.tables import (
    TableEncoder,
    check_column_order,
    explain_table,
    get_column_names,
    would_be_misread,
)
from lapmcm._utils import Matrix, check_count


class InputParameters(Protocol):
    """The parameters of an estimator that say how its input is read. It may have a kernel too."""

    #: A builder, a graph or None; in a self-tuning learner, also a list of them.
    graph: Any
    view_sizes: Sequence[int] | None


@dataclass(frozen=True, eq=False)
class InputFormat:
    """What X was like in the fit, and so has to be like in a prediction."""

    #: 0 if there was no X.
    n_features: int = 0
    feature_names: Names | None = None
    view_sizes: list[int] | None = None
    #: Turns distances into coordinates, if X held distances.
    embedding: Callable[[Matrix], Matrix] | None = None
    #: Turns a table into features, in the learners that take one as it comes.
    encoder: TableEncoder | None = None
    #: A frame's column names as strings, even if they are of a type that scikit-learn ignores.
    column_names: list[str] | None = None


def read_features(
    estimator: InputParameters, X: Any, views: object
) -> tuple[Matrix | None, object, InputFormat]:
    """Return X as a checked matrix, the further views, and the format that new rows must have."""
    if _get_column_types(estimator) and (X is None or not _reads_tables(estimator)):
        raise ValueError(
            "column_types describes the columns of a table, but X is None or holds pairwise "
            "values. Set column_types=None."
        )
    if X is None:
        return None, views, InputFormat()
    X, input_format = _read_matrix(estimator, X)
    if estimator.view_sizes is not None:
        sizes = [check_count("Each of view_sizes", size) for size in estimator.view_sizes]
        X, views = _split_views(X, sizes, views)
        X, input_format = encode_features(estimator, X, replace(input_format, view_sizes=sizes))
    check_magnitude(X)
    return X, views, input_format


def _read_matrix(estimator: InputParameters, X: Any) -> tuple[Matrix, InputFormat]:
    """Return X as a matrix, with any views still in it, and the format that new rows must have."""
    names = get_column_names(X)
    if _reads_tables(estimator) and estimator.view_sizes is None:
        encoder, features = _fit_encoder(estimator, X)
        are_strings = names is not None and all(isinstance(name, str) for name in names)
        feature_names = np.array(names, dtype=object) if are_strings else None
        return features, InputFormat(encoder.column_count, feature_names, encoder=encoder)
    validator = copy.copy(estimator)  # Scikit-learn records the columns on the estimator.
    features = _validate_features(validator, X, estimator.view_sizes, order="C", copy=True)
    feature_names = getattr(validator, "feature_names_in_", None)
    column_names = None if names is None else list(map(str, names))
    return features, InputFormat(features.shape[1], feature_names, column_names=column_names)


def read_new_rows(fitted: InputParameters, input_format: InputFormat, X: Any) -> Matrix | None:
    """Return rows to predict as the predictor takes them. Their further views are dropped."""
    X = materialize(X)
    if input_format.view_sizes is not None and np.shape(X)[1:] == (input_format.view_sizes[0],):
        check_column_order(input_format.column_names, get_column_names(X))
        X = checked_rows(X)
    elif input_format.encoder is not None and input_format.view_sizes is None:
        return input_format.encoder(X, partial(_check_names, fitted, X, reset=False))
    elif input_format.n_features > 0:
        names = get_column_names(X)
        X = _validate_features(fitted, X, input_format.view_sizes, reset=False)
        check_column_order(input_format.column_names, names)
        X = (
            X
            if input_format.view_sizes is None
            else _split_views(X, input_format.view_sizes, None)[0]
        )
    elif X is not None:
        raise ValueError(
            "This model was fitted without features, so it knows only the graph's nodes. Pass "
            "X=None to get them all, or with links= to place new ones."
        )
    transform = input_format.encoder or input_format.embedding
    return X if X is None or transform is None else transform(X)


def encode_features(
    estimator: InputParameters, X: Matrix, input_format: InputFormat
) -> tuple[Matrix, InputFormat]:
    """Return checked rows as the estimator takes them, and the format that says how."""
    if not _reads_tables(estimator):
        return X, input_format
    encoder, features = _fit_encoder(estimator, X)
    return features, replace(input_format, encoder=encoder)


def get_format_key(estimator: InputParameters) -> list[object]:
    """Return a cache key that is equal for estimators that read any X in the same way."""
    if not _reads_tables(estimator):
        return [estimator.view_sizes]
    return [estimator.view_sizes, _keeps_units(estimator), _get_column_types(estimator)]


def _validate_features(
    estimator: InputParameters, X: Any, view_sizes: Sequence[int] | None, **options: Any
) -> Matrix:
    """Return X as checked rows. A row may be missing from a view that stands within it."""
    finite = True if view_sizes is None else "allow-nan"
    options |= {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": finite}
    try:
        if would_be_misread(X):
            raise ValueError("Or fill masked cells, and convert times to numbers in one unit.")
        if get_field_names(X) is None:
            return tidied(validate_data(estimator, X, **options))
        _check_names(estimator, X, reset=options.pop("reset", True))
        if any(X.dtype[name].kind not in "biuf" for name in X.dtype.names):
            raise ValueError(f"The fields of X must be numbers; got {X.dtype}.")
        return check_array(structured_to_unstructured(X, np.float64), input_name="X", **options)
    except (TypeError, ValueError) as error:
        if (remedy := explain_table(X)) is None:
            raise
        error_class = (
            TypeError if isinstance(error, TypeError) and "objects" in remedy else ValueError
        )
        raise error_class(f"{remedy} ({str(error).splitlines()[0][:120]})") from error


def _check_names(estimator: InputParameters, X: Any, reset: bool) -> None:
    """Note or compare the names of X's columns, as scikit-learn does, and their number."""
    if (field_names := get_field_names(X)) is None:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        vars(estimator)["feature_names_in_"] = np.array(field_names, dtype=object)
    else:
        expected_names = list(getattr(estimator, "feature_names_in_", field_names))
        expected_count = getattr(estimator, "n_features_in_", len(field_names))
        if field_names != expected_names or len(field_names) != expected_count:
            expected = expected_names if field_names != expected_names else expected_count
            raise ValueError(
                f"X has the fields {field_names}, but the fit had {expected}. Pass the columns of "
                "the fit, in the same order."
            )


def get_field_names(X: Any) -> list[str] | None:
    """Return the column names of a structured array, which scikit-learn does not read."""
    is_structured = isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.names is not None
    return list(X.dtype.names) if is_structured else None


def _reads_tables(estimator: InputParameters) -> bool:
    return get_tags(estimator).input_tags.string


def _fit_encoder(estimator: InputParameters, X: Any) -> tuple[TableEncoder, Matrix]:
    column_types = _get_column_types(estimator)
    return TableEncoder.fit(X, keep_units=_keeps_units(estimator), column_types=column_types)


def _get_column_types(estimator: InputParameters) -> Mapping[Hashable, str] | None:
    return getattr(estimator, "column_types", None)


def _keeps_units(estimator: InputParameters) -> bool:
    """Whether the user has chosen something that depends on the units of X."""
    builder = estimator.graph
    has_length = any(getattr(builder, name, None) for name in ("radius", "bandwidth"))
    has_metric = getattr(builder, "metric", "euclidean") != "euclidean"
    return has_length or has_metric or getattr(estimator, "kernel", None) is not None


def _split_views(X: Matrix, sizes: list[int], views: object) -> tuple[Matrix, list[Matrix]]:
    """Return the primary view and the further ones, which stand side by side in X."""
    if views is not None or sum(sizes) != X.shape[1]:
        raise ValueError(
            f"view_sizes adds up to {sum(sizes)} columns, and X has {X.shape[1]}. It must "
            "list every view in X, the primary one first, and replaces views=."
        )
    primary, *further = (X[:, start:end] for start, end in pairwise(np.cumsum([0, *sizes])))
    assert_all_finite(primary, input_name="X")
    return primary.copy(), further
