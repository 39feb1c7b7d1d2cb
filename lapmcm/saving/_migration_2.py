"""From the records of format 2 to those of format 3. No class of the package is used.

Format 2 stored private classes by their Python names. A model calibrates itself, and finds a
label's influence, by deferred refits. Those must repeat the fit that was saved, so the defaults
that changed after release 0.2.0 are pinned here. All constants are that release's.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from lapmcm.saving._record import ClassRecord, Record

#: Up to this many rows, gamma="neighbors" has the value that it had.
_MAX_SAME_WIDTH_ROW_COUNT = 1000
#: Up to this many rows, a number as gamma makes rank="auto" the exact kernel.
_MAX_EXACT_ROW_COUNT = 5000
_CLIP_LIMIT = 100.0
#: Every column of numbers accepted these units.
_NUMBER_UNITS = frozenset(["", "$", "€", "£", "¥", "%"])
_FIRST_YEAR = 1969
#: For each private class of format 2, its record and the attributes whose fields have other names.
_RENAMES: dict[str, tuple[str, dict[str, str]]] = {
    "Fit": (
        "fit",
        {
            "format": "input_format",
            "support": "feature_mask",
            "has_given_graph": "has_user_graph",
            "inputs": "refit_inputs",
            "held_out": "held_out_values",
            "paths": "label_distances",
        },
    ),
    "FitInputs": ("refit_inputs", {}),
    "Dataset": ("dataset", {"X": "features", "order": "row_index", "format": "input_format"}),
    "RowOrder": ("row_index", {"size": "row_count", "names": "row_names", "nodes": "node_names"}),
    "Labels": (
        "labels",
        {
            "n_rows": "row_count",
            "rows": "row_indices",
            "values": "targets",
            "codes": "class_indices",
            "answers": "indicator_values",
            "landmarks": "landmark_indices",
        },
    ),
    "InputFormat": (
        "input_format",
        {
            "n_features": "feature_count",
            "embedding": "distance_embedding",
            "encoder": "table_encoder",
        },
    ),
    "Embedding": ("distance_embedding", {"landmarks": "landmark_indices", "paths": "path_lengths"}),
    "TableEncoder": (
        "table_encoder",
        {
            "names": "column_names",
            "numeric": "numeric_indices",
            "scaling": "scaler",
            "others": "column_encoders",
            "sources": "source_indices",
            "groups": "group_indices",
        },
    ),
    "Scaling": (
        "scaler",
        {
            "fills": "fill_values",
            "centres": "centers",
            "marked": "indicator_indices",
            "varies": "nonconstant_mask",
        },
    ),
    "LeftOutColumn": ("dropped_column", {}),
    "DateColumn": ("date_column", {"scaling": "scaler"}),
    "CategoryColumn": ("category_column", {"shares": "frequencies"}),
    "TextColumn": (
        "text_column",
        {"words": "vocabulary", "directions": "components", "centre": "mean"},
    ),
    "VectorColumn": ("vector_column", {"scaling": "scaler", "is_alone": "is_only_column"}),
    "Predictor": (
        "predictor",
        {
            "parts": "components",
            "decisions": "training_decisions",
            "X_fit": "training_features",
            "matches_copies": "matches_duplicates",
            "own_weight": "self_loop_weight",
        },
    ),
    "Kernel": ("kernel", {}),
    "KernelExpansion": ("kernel_expansion", {"rows": "row_indices", "coef": "coefficients"}),
    "NeighborMean": (
        "neighbor_mean",
        {"n_neighbors": "neighbor_count", "follows_links": "uses_links", "weights": "weighting"},
    ),
    "SmoothedLinear": (
        "smoothed_linear_model",
        {
            "n_neighbors": "neighbor_count",
            "follows_links": "uses_links",
            "weights": "weighting",
            "coef": "coefficients",
            "centre": "center",
            "restart": "restart_probability",
            "loop": "self_loop_weight",
            "degree": "mean_degree",
        },
    ),
    "Preprocessor": ("preprocessor", {}),
    "NeighborhoodLinear": (
        "neighborhood_linear_model",
        {
            "n_neighbors": "neighbor_count",
            "follows_links": "uses_links",
            "weights": "weighting",
            "as_neighbor": "neighbor_values",
            "slope": "log_degree_slope",
        },
    ),
    "EigenvectorExtension": (
        "nystrom_extension",
        {"coef": "coefficients", "builder": "graph_builder", "scales": "link_scales"},
    ),
    "ColumnExpansion": (
        "column_kernel_expansion",
        {"reader": "basis", "rows": "row_indices", "coefs": "coefficients"},
    ),
    "ValuesAndRanks": ("column_basis", {"centres": "centers", "rank_centres": "rank_centers"}),
    "ColumnKernel": ("column_kernel", {"linear_share": "linear_weight"}),
    "Member": ("ensemble_member", {"shares": "kernel_weights", "kernel": "column_kernel"}),
    "Decoder": ("decoder", {"unlabeled": "unlabeled_marker", "answers": "indicator_values"}),
    "PathsToLabels": ("label_distances", {"lengths": "path_lengths"}),
    "Compression": ("compression_report", {"rows": "row_indices"}),
}


def migrate_from_version_2(
    record: Record | ClassRecord, public_bases: Mapping[str, str]
) -> Record | ClassRecord:
    """Return the record of format 3, given one whose nested records are already migrated.

    ``public_bases`` maps the name of a user's class to that of the public class that it extends.
    """
    if isinstance(record, Record):
        return record
    if record.name not in _RENAMES:
        return _migrate_public_class(record, public_bases.get(record.name))
    name, field_names = _RENAMES[record.name]
    fields = {field_names.get(key, key): value for key, value in record.attributes.items()}
    match name:
        case "fit":
            del fields["attributes"], fields["diagnostics"]
            if fields["refit_inputs"] is not None:
                fields["refit_inputs"] = _pin_refit_inputs(fields, public_bases)
        case "dataset":
            del fields["n_fits"]
            fields["fold_direction"] = _draw_fold_direction(fields["features"])
        case "input_format":
            fields["column_names"] = None
        case "table_encoder":
            markers = fields.pop("markers", {})
            indices = [] if fields["column_names"] is None else fields["numeric_indices"].tolist()
            fields["numeric_formats"] = {
                index: _create_number_format(frozenset(markers.get(index, ()))) for index in indices
            }
        case "scaler":
            fields["clip_limits"] = _CLIP_LIMIT
        case "dropped_column":
            fields["is_optional"] = False
        case "date_column":
            fields["format"] = _create_date_format(frozenset(fields.pop("markers")))
        case "column_kernel":
            fields = _migrate_column_kernel(fields)
    return Record(name, fields)


def _migrate_public_class(record: ClassRecord, base_name: str | None) -> ClassRecord:
    attributes = dict(record.attributes)
    fields: dict[str, object] = {}
    if isinstance(attributes.get("_fit"), Record):
        fit = attributes.pop("_fit")
        if fit.fields["labels"] is None:  # The model was first saved in early format 1.
            labels = {
                "labeled_mask": attributes["labeled_"],
                "is_classification": "classes_" in attributes,
            }
            fit = Record(fit.name, fit.fields | {"labels": Record("missing_labels", labels)})
        fields["fit"] = fit
    # The earliest files of format 1 hold only a placeholder of the requests.
    if isinstance(requests := attributes.pop("_metadata_request", None), dict):
        fields["metadata_requests"] = requests
    if "_sklearn_output_config" in attributes:
        fields["output_config"] = attributes.pop("_sklearn_output_config")
    if base_name == "Graph":
        fields["weight_unit"] = _compute_weight_unit(attributes["adjacency"])
    if base_name in ("AutoClassifier", "AutoRegressor"):
        attributes.setdefault("column_types", None)
    if base_name == "AutoRegressor" and "fit" in fields:  # It had no transform and no outliers.
        attributes["curvature_"] = np.zeros(attributes["held_out_"].shape[1])
        attributes["outliers_"] = np.zeros(attributes["transduction_"].shape, dtype=bool)
    return ClassRecord(record.name, attributes, fields)


def _compute_weight_unit(adjacency: sparse.csr_array) -> float:
    """Return the median of the nodes' strongest edges, rounded to a power of ten."""
    starts = adjacency.indptr[:-1][np.diff(adjacency.indptr) > 0]
    if len(starts) == 0:
        return 1.0
    return 10.0 ** round(np.log10(np.median(np.maximum.reduceat(adjacency.data, starts))))


def _draw_fold_direction(features: np.ndarray | sparse.csr_array | None) -> np.ndarray | None:
    """Return the direction along which labels were assigned to folds."""
    if features is None:
        return None
    column_count: int = features.shape[1]
    return np.random.default_rng(0).standard_normal(column_count)


def _create_number_format(missing_markers: frozenset[str]) -> Record:
    fields = {
        "missing_markers": missing_markers,
        "decimal_mark": ".",
        "units": _NUMBER_UNITS,
        "requires_fraction": False,
        "requires_integer": False,
        "is_boolean": False,
    }
    return Record("number_format", fields)


def _create_date_format(missing_markers: frozenset[str]) -> Record:
    fields = {
        "missing_markers": missing_markers,
        "pattern": "",
        "first_year": _FIRST_YEAR,
        "ignored_zones": frozenset(),
    }
    return Record("date_format", fields)


def _migrate_column_kernel(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a kernel whose two parts both use the values, or both the ranks."""
    factors = np.outer([not fields["on_ranks"], fields["on_ranks"]], fields["factors"])
    is_exponential = fields["is_exponential"]
    return {
        "linear_factors": factors,
        "radial_factors": factors,
        "linear_weight": fields["linear_weight"],
        "gamma": fields["gamma"] if is_exponential else fields["gamma"] / 2,
        "exponent": 0.5 if is_exponential else 1.0,
    }


def _pin_refit_inputs(fit: dict[str, Any], public_bases: Mapping[str, str]) -> Record:
    """Return a fit's inputs, with parameters that give its refits its own kernel and terms."""
    inputs = fit["refit_inputs"]
    estimator = inputs.fields["estimator"]
    parameters = dict(estimator.attributes)
    is_composed = public_bases.get(estimator.name) == "GraphRegressor"
    if is_composed and parameters["terms"] is None and fit["graph"] is not None:
        parameters["terms"] = _create_default_terms(fit["graph"].fields["weight_unit"])
    if fit["kernel"] is not None and _is_one_of(parameters.get("kernel"), "rbf"):
        parameters |= _pin_rbf_kernel(fit, parameters["gamma"])
    estimator = replace(estimator, attributes=parameters)
    return Record(inputs.name, inputs.fields | {"estimator": estimator})


def _create_default_terms(weight_unit: float) -> dict[str, ClassRecord]:
    """Return what ``terms=None`` stood for in ``GraphRegressor``."""
    laplacian = {"weight": 1e-4 / weight_unit, "graph": None, "power": 1, "normalized": False}
    return {
        "loss": ClassRecord("SquaredLoss", {"weight": 1.0}),
        "kernel": ClassRecord("KernelNorm", {"weight": 1e-5}),
        "graph": ClassRecord("Laplacian", laplacian),
    }


def _pin_rbf_kernel(fit: dict[str, Any], gamma: object) -> dict[str, object]:
    """Return the parameters that keep the width, and keep a kernel on the nodes out."""
    dataset = fit["refit_inputs"].fields["dataset"].fields
    if dataset["features"] is None:
        # Without features every kernel name but "rbf" stands for the identity.
        return {"kernel": "linear"}
    if not _is_one_of(gamma, "neighbors", "spread"):
        return {}
    row_count = dataset["row_index"].fields["row_count"]
    is_low_rank = len(fit["predictor"].fields["components"]) > 1
    would_become_exact = is_low_rank and row_count <= _MAX_EXACT_ROW_COUNT
    if fit["has_user_graph"] or (row_count > _MAX_SAME_WIDTH_ROW_COUNT and not would_become_exact):
        return {"gamma": fit["kernel"].fields["gamma"]}
    return {}


def _is_one_of(parameter: object, *names: str) -> bool:
    """Compare with strings only, since a self-tuning learner's parameter may be an array."""
    return isinstance(parameter, str) and parameter in names
