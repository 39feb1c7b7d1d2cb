"""From the records of format 1 to those of format 2. No class of the package is used.

In format 1 an estimator held the parts of its fit as private attributes. The names of classes and
attributes in this file are those of the two formats, whatever the Python code calls them now.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from scipy import sparse

from lapmcm.saving._record import ClassRecord, Record

Attributes = dict[str, Any]

_SOLVER_DEFAULTS: Attributes = {
    "extra_terms": None,
    "fit_intercept": True,
    "max_iter": None,
    "n_jobs": None,
    "solver": "auto",
    "solver_options": None,
    "time_limit": None,
    "warm_start": False,
}
_CLASS_DEFAULTS: Attributes = {"class_prior": None, "self_training": 0}
_CLASSIFIER_DEFAULTS = _SOLVER_DEFAULTS | _CLASS_DEFAULTS | {"balance": "auto"}
#: The estimators of format 1, with the parameters that a file may lack and their earlier behaviour.
_ESTIMATOR_DEFAULTS: dict[str, Attributes] = {
    "AutoClassifier": _CLASS_DEFAULTS | {"fit_intercept": True, "n_jobs": None, "n_kernels": 128},
    "GraphClassifier": _CLASSIFIER_DEFAULTS,
    "GraphRegressor": _SOLVER_DEFAULTS,
    "GraphSelector": {},
    "LaplacianEigenmapClassifier": _CLASS_DEFAULTS | {"balance": "auto", "fit_intercept": True},
    "LapMCM": _CLASSIFIER_DEFAULTS,
    "LapMCMCV": _CLASSIFIER_DEFAULTS | {"scoring": None},
    "LapMCMSelector": _SOLVER_DEFAULTS,
    "LapRLS": _CLASSIFIER_DEFAULTS,
    "LapRLSCV": _CLASSIFIER_DEFAULTS | {"scoring": None},
    "LapRLSRegressor": _SOLVER_DEFAULTS,
    "LapRLSRegressorCV": _SOLVER_DEFAULTS | {"scoring": None},
    "LapSVM": _CLASSIFIER_DEFAULTS,
    "MCM": _SOLVER_DEFAULTS | _CLASS_DEFAULTS,
    "TFMCM": _CLASSIFIER_DEFAULTS,
    "TFMCMRegressor": _SOLVER_DEFAULTS,
}
_DEFAULTS: dict[str, Attributes] = _ESTIMATOR_DEFAULTS | {
    "AdaptiveGraph": {"metric_params": None},
    "AdaptiveNeighborsGraph": {"metric_params": None},
    "KNNGraph": {"metric_params": None},
    "LabeledSearchCV": {"n_jobs": None, "refit": True, "scoring": None},
    "LogDegreeGraph": {"metric_params": None},
    "MultiViewGraph": {"n_jobs": None},
    "RadiusGraph": {"metric_params": None},
    "Result": {"variables": {}},
    "StructuredGraph": {"metric_params": None},
}
_PRIVATE_ATTRIBUTES = {
    *("_answers", "_calibration", "_codes", "_deviation", "_embedding", "_extension"),
    *("_fitted_decisions", "_has_scale", "_kernel", "_lesson", "_link_weight", "_linker"),
    *("_low_rank", "_mask", "_mean", "_origin", "_path_end", "_pull", "_scales", "_sharpness"),
}
#: A low-rank kernel took the mean over this many neighbours.
_LOW_RANK_NEIGHBOR_COUNT = 5


def migrate_from_version_1(
    record: Record | ClassRecord, public_bases: Mapping[str, str]
) -> Record | ClassRecord:
    """Return the record of format 2, given one whose nested records are already migrated.

    ``public_bases`` maps the name of a user's class to that of the public class that it extends.
    """
    if isinstance(record, Record) or record.name not in public_bases:
        return record
    base_name = public_bases[record.name]
    attributes = _DEFAULTS.get(base_name, {}) | record.attributes
    if base_name == "Graph" and "_has_order" in attributes:
        attributes["has_order"] = attributes.pop("_has_order")
    elif base_name in _ESTIMATOR_DEFAULTS:
        attributes = _migrate_estimator(record.name, base_name, attributes)
    return ClassRecord(record.name, attributes)


def _create_record(name: str, /, **attributes: object) -> ClassRecord:
    return ClassRecord(name, attributes)


def _get_attributes(record: ClassRecord | None) -> Attributes:
    return {} if record is None else dict(record.attributes)


def _migrate_estimator(name: str, base_name: str, old: Attributes) -> Attributes:
    new = {key: value for key, value in old.items() if key not in _PRIVATE_ATTRIBUTES}
    if "labeled_" not in old:  # It is not fitted, like the estimator of a search.
        return new
    parameters = {key: value for key, value in new.items() if key[0] != "_" and key[-1] != "_"}
    is_classifier = "class_prior" in _ESTIMATOR_DEFAULTS[base_name]
    if is_classifier:
        new.setdefault("guessed_", np.zeros_like(old["labeled_"], dtype=bool))
    if base_name == "LaplacianEigenmapClassifier":
        new.setdefault("offset_", 0.0)
    elif base_name == "LapMCMSelector":
        new.setdefault("penalty_factors_", np.ones(old["n_features_in_"]))
    elif base_name == "AutoClassifier":  # It was one fit in one kernel, and kept no more of that.
        shares = np.array([*old["kernel_shares_"].values()])
        member = _create_record(
            "Member", shares=shares, kernel=None, weight=1.0, ridge=old["ridge_"]
        )
        new["members_"] = [member]
        new["column_shares_"] = np.full(old["n_features_in_"], np.nan)
        new["held_out_"] = np.full((old["labeled_"].sum(), np.size(old["intercept_"])), np.nan)

    if "best_estimator_" in old:
        fit = _get_attributes(old["best_estimator_"].attributes["_fit"])
    else:
        fit = _create_fit(base_name, old | new)
    if is_classifier:
        calibration = old.get("_calibration", {})
        fit["inverse_temperature"] = calibration.get("sharpness", old.get("_sharpness"))
    inputs = _get_attributes(old.get("_lesson"))
    if inputs and inputs["is_whole"] and fit["predictor"] is not None:
        fit["inputs"] = _create_record(
            "FitInputs",
            estimator=ClassRecord(name, deepcopy(parameters)),
            dataset=_create_dataset(old, inputs, fit["format"]),
            labels=fit["labels"],
        )
    return new | {"_fit": ClassRecord("Fit", fit)}


def _create_fit(base_name: str, old: Attributes) -> Attributes:
    inputs = _get_attributes(old.get("_lesson"))
    row_count = len(old["labeled_"])
    view_sizes = old.get("view_sizes")
    input_format = _create_record(
        "InputFormat",
        n_features=old["n_features_in_"],
        feature_names=old.get("feature_names_in_"),
        view_sizes=None if view_sizes is None else list(view_sizes),
        embedding=old.get("_embedding"),
        encoder=None,
    )
    graph = old.get("graph_")
    if graph is not None and graph.attributes["adjacency"].shape[0] != row_count:
        # The graph of MCM lacks the unlabelled rows.
        graph = _create_record("Graph", adjacency=sparse.csr_array((row_count, row_count)))
    return {
        "attributes": {},
        "labels": _create_labels(old, inputs),
        "format": input_format,
        "decoder": _create_decoder(base_name, old),
        "predictor": None if "_mask" in old else _create_predictor(old),
        "support": old.get("_mask"),
        "kernel": old.get("_kernel"),
        "has_given_graph": inputs.get("has_given_graph", True),
        "inputs": None,
        "diagnostics": (),
        "graph": graph,
        "held_out": None,
        "inverse_temperature": None,
        # No row is remote from the labels, so the probabilities stay as they were.
        "paths": _create_record("PathsToLabels", lengths=np.zeros(row_count), unit=np.inf),
    }


def _create_labels(old: Attributes, inputs: Attributes) -> ClassRecord | None:
    if not inputs:  # The earliest files hold no labels.
        return None
    return _create_record(
        "Labels",
        n_rows=len(old["labeled_"]),
        **inputs["known"].attributes,
        sample_weight=inputs.get("sample_weight"),
        is_balanced=False,
        landmarks=None,
    )


def _create_dataset(old: Attributes, inputs: Attributes, input_format: ClassRecord) -> ClassRecord:
    graph = old["graph_"]
    nodes = graph.attributes.get("nodes") if inputs["has_given_graph"] else None
    if nodes is not None and nodes.tolist() == list(range(len(nodes))):
        nodes = None  # Row numbers are no names.
    is_fit_argument = inputs["has_given_graph"] and inputs.get("has_adjacency", True)
    has_embedding = input_format.attributes["embedding"] is not None
    row_count = len(old["labeled_"])
    return _create_record(
        "Dataset",
        X=old["X_fit_"],
        order=_create_record("RowOrder", size=row_count, names=inputs["names"], nodes=nodes),
        format=input_format,
        adjacency=graph if is_fit_argument or has_embedding else None,
        views=(),
        node_data=inputs["node_data"],
        groups=None,
        distances=None,
        n_fits=1,
    )


def _create_decoder(base_name: str, old: Attributes) -> ClassRecord:
    answers = old.get("_answers")
    decoder = {
        "unlabeled": old["unlabeled"],
        "classes": old.get("classes_") if answers is None else None,
        "answers": answers,
        "scale": 1.0,
        "shift": 0.0,
    }
    if base_name == "TFMCMRegressor":
        has_scale = old["_has_scale"]
        decoder["scale"] = np.where(has_scale, -1 / np.where(has_scale, old["eta_"], 1.0), 0.0)
        decoder["shift"] = np.where(has_scale, 0.0, old["_mean"])
    return ClassRecord("Decoder", decoder)


def _create_predictor(old: Attributes) -> ClassRecord:
    extension = _get_attributes(old.get("_extension") or old.get("_low_rank"))
    is_ensemble = "pieces" in extension
    return _create_record(
        "Predictor",
        parts=_create_components(old, extension),
        decisions=old["_fitted_decisions"],
        X_fit=old["X_fit_"],
        intercept=old["intercept_"] + old["offset_"],
        metric=extension.get("metric", "euclidean"),
        metric_params=extension.get("metric_params"),
        approximate=extension.get("approximate", False)
        if extension and not is_ensemble
        else "auto",
        matches_copies=is_ensemble,
        own_weight=old.get("_pull", 0.0) if "_kernel" in old else np.inf,
    )


def _create_components(old: Attributes, extension: Attributes) -> list[ClassRecord]:
    """Return the summands of the decision function."""
    if "_linker" in old:
        eigenvector_extension = _create_record(
            "EigenvectorExtension",
            eigenvalues=old["eigenvalues_"],
            eigenvectors=old["embedding_"],
            coef=old["coef_"],
            builder=old["_linker"],
            link_weight=old["_link_weight"],
            scales=old["_scales"],
        )
        return [eigenvector_extension]
    if "pieces" in extension:
        return [_migrate_component(component) for component in extension["pieces"]]
    expansion = {"kernel": old["_kernel"], "rows": None, "coef": old["dual_coef_"]}
    if not extension:
        return [ClassRecord("KernelExpansion", expansion)] if old["n_features_in_"] else []
    expansion |= {"rows": extension["landmarks"], "coef": extension["on_landmarks"]}
    neighbor_mean = _create_record(
        "NeighborMean",
        values=extension["own"],
        n_neighbors=_LOW_RANK_NEIGHBOR_COUNT,
        follows_links=False,
        weights="distance",
    )
    return [ClassRecord("KernelExpansion", expansion), neighbor_mean]


def _migrate_component(component: ClassRecord) -> ClassRecord:
    attributes = dict(component.attributes)
    if component.name == "Expanded":
        return ClassRecord("KernelExpansion", attributes)
    attributes["weights"] = "sharp"
    if component.name == "Carried":
        return ClassRecord("NeighborMean", attributes)
    reader = attributes.pop("reader").attributes
    attributes["centre"] = attributes.pop("level")
    attributes["preprocessor"] = _create_record(
        "Preprocessor", origin=reader["origin"], idf=reader["rarities"]
    )
    return ClassRecord("SmoothedLinear", attributes)
