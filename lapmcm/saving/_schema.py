"""The schema of the current format, and its mapping to Python classes and attributes.

Record names, field names and the public names here are the format. To change one, or what it means,
raise ``FORMAT_VERSION`` and add a migration. To rename a private class or attribute, change only
the value that the record or the field is mapped to.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sklearn.model_selection import (
    BaseCrossValidator,
    BaseShuffleSplit,
    RepeatedKFold,
    RepeatedStratifiedKFold,
)

from lapmcm._inputs import (
    CategoryColumn,
    DateColumn,
    DateFormat,
    DroppedColumn,
    DurationFormat,
    EmptyFormat,
    InputFormat,
    Labels,
    NumberFormat,
    RankFormat,
    RowOrder,
    Scaling,
    TableEncoder,
    TextColumn,
    VectorColumn,
)
from lapmcm._utils import Cache
from lapmcm.data import Dataset
from lapmcm.estimators import (
    AutoClassifier,
    AutoRegressor,
    Classifier,
    EigenvectorExtension,
    GraphEstimator,
    GraphSelector,
    KernelLearner,
    LaplacianEigenmapClassifier,
    LapMCMSelector,
    Member,
    PoissonClassifier,
    Regressor,
    TFMCMRegressor,
)
from lapmcm.fitting import Fit, FitInputs
from lapmcm.graph import Embedding, Graph, GraphBuilder
from lapmcm.kernels import (
    ColumnExpansion,
    ColumnKernel,
    GraphKernel,
    Kernel,
    KernelExpansion,
    NeighborhoodLinear,
    NeighborMean,
    Predictor,
    Preprocessor,
    SmoothedLinear,
    ValuesAndRanks,
)
from lapmcm.model_selection import GradientSearchCV, LabeledKFold, LabeledSearchCV, SelfTuning
from lapmcm.postprocessing import (
    Compression,
    Decoder,
    PathsToLabels,
    TargetTransform,
    TransformedDecoder,
)
from lapmcm.problems import BaseTerm
from lapmcm.saving._placeholders import MissingLabels
from lapmcm.solvers import Result, Solver, Step

FORMAT_VERSION = 3


@dataclass(frozen=True)
class ClassSchema:
    """What a public class and its subclasses hold beside their dataclass fields."""

    #: Public attributes that every instance has; an estimator, once it is fitted.
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    #: From the name of a field to the private attribute that it holds, if that is set.
    fields: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RecordSchema:
    """How a private class is stored."""

    python_class: type
    #: From the name of a field to the attribute that it holds.
    fields: Mapping[str, str]
    #: Attributes that are not written, each with the factory of its value after loading.
    transient: Mapping[str, Callable[[], object]] = field(default_factory=dict)


MODEL_CLASSES = (GraphEstimator, LabeledSearchCV, GradientSearchCV)
SPLITTER_CLASSES = (BaseCrossValidator, BaseShuffleSplit, RepeatedKFold, RepeatedStratifiedKFold)
#: A file may name a subclass of these, if it is public or comes from outside this package.
BASE_CLASSES = (
    *MODEL_CLASSES,
    *SPLITTER_CLASSES,
    *(BaseTerm, Graph, GraphBuilder, GraphKernel, Solver, Result, Step),
)

_SEARCH_ATTRIBUTES = ("best_params_", "best_score_", "best_index_", "cv_results_")
_AUTO_ATTRIBUTES = (
    *("dual_coef_", "intercept_", "X_fit_", "graph_", "result_", "results_"),
    *("members_", "held_out_", "ridge_", "kernel_shares_", "column_shares_"),
)
#: A class has the entries of all its bases.
CLASS_SCHEMAS: dict[type, ClassSchema] = {
    # scikit-learn's set_fit_request and set_output store these.
    object: ClassSchema(
        fields={"metadata_requests": "_metadata_request", "output_config": "_sklearn_output_config"}
    ),
    GraphEstimator: ClassSchema(
        required=("n_features_in_", "labeled_", "unreached_"),
        optional=("feature_names_in_",),
        fields={"fit": "_fit"},
    ),
    Classifier: ClassSchema(required=("classes_", "transduction_", "offset_", "guessed_")),
    Regressor: ClassSchema(required=("transduction_", "offset_")),
    KernelLearner: ClassSchema(
        required=("dual_coef_", "intercept_", "X_fit_", "support_", "rank_"),
        optional=(
            *("result_", "graph_", "compression_", "n_iter_"),
            *("gamma_", "gamma_a_", "gamma_i_", "h_"),
        ),
    ),
    TFMCMRegressor: ClassSchema(required=("eta_",)),
    AutoClassifier: ClassSchema(
        required=(*_AUTO_ATTRIBUTES, "held_out_accuracy_"),
        optional=("class_shares_", "graph_helps_", "level_"),
    ),
    AutoRegressor: ClassSchema(
        required=(*_AUTO_ATTRIBUTES, "held_out_score_", "curvature_", "outliers_")
    ),
    LaplacianEigenmapClassifier: ClassSchema(
        required=("coef_", "intercept_", "embedding_", "eigenvalues_", "graph_", "X_fit_")
    ),
    PoissonClassifier: ClassSchema(required=("result_", "graph_", "X_fit_"), optional=("n_iter_",)),
    LapMCMSelector: ClassSchema(
        required=(
            *("classes_", "coef_", "intercept_", "alpha_", "ranking_"),
            *("result_", "graph_", "penalty_factors_"),
        ),
        optional=("n_iter_", "gamma_i_"),
    ),
    GraphSelector: ClassSchema(required=("classes_", "ranking_", "scores_", "trust_", "graph_")),
    SelfTuning: ClassSchema(required=(*_SEARCH_ATTRIBUTES, "best_estimator_")),
    LabeledSearchCV: ClassSchema(required=_SEARCH_ATTRIBUTES, optional=("best_estimator_",)),
    GradientSearchCV: ClassSchema(
        required=(
            *("best_estimator_", "best_params_", "best_loss_", "best_score_"),
            *("history_", "n_iter_", "prior_scale_"),
        )
    ),
    LabeledKFold: ClassSchema(
        required=("n_splits", "stratify", "shuffle", "n_repeats", "random_state", "unlabeled")
    ),
    Graph: ClassSchema(
        required=("adjacency",),
        optional=("nodes", "has_order", "as_given", "features", "node_data"),
        fields={"weight_unit": "weight_unit"},
    ),
}

NUMBER_FORMAT_FIELDS = {
    "missing_markers": "markers",
    "decimal_mark": "decimal_mark",
    "units": "units",
    "requires_fraction": "requires_fraction",
    "requires_integer": "requires_integer",
    "is_boolean": "is_boolean",
}

RECORD_SCHEMAS = {
    # A fit, and the inputs of its refits.
    "fit": RecordSchema(
        Fit,
        {
            "labels": "labels",
            "input_format": "format",
            "decoder": "decoder",
            "predictor": "predictor",
            "feature_mask": "support",
            "kernel": "kernel",
            "has_user_graph": "has_given_graph",
            "refit_inputs": "inputs",
            "graph": "graph",
            "held_out_values": "held_out",
            "inverse_temperature": "inverse_temperature",
            "label_distances": "paths",
        },
        transient={"attributes": dict, "diagnostics": tuple, "compute_held_out": type(None)},
    ),
    "refit_inputs": RecordSchema(
        FitInputs,
        {
            "estimator": "estimator",
            "dataset": "dataset",
            "labels": "labels",
        },
    ),
    "dataset": RecordSchema(
        Dataset,
        {
            "features": "X",
            "row_index": "order",
            "input_format": "format",
            "adjacency": "adjacency",
            "views": "views",
            "node_data": "node_data",
            "groups": "groups",
            "distances": "distances",
            "fold_direction": "fold_direction",
        },
        transient={"n_fits": lambda: 1, "cache": Cache},
    ),
    "row_index": RecordSchema(
        RowOrder,
        {
            "row_count": "size",
            "row_names": "names",
            "node_names": "nodes",
        },
    ),
    "labels": RecordSchema(
        Labels,
        {
            "row_count": "n_rows",
            "row_indices": "rows",
            "targets": "values",
            "weights": "weights",
            "class_indices": "codes",
            "classes": "classes",
            "indicator_values": "answers",
            "sample_weight": "sample_weight",
            "is_balanced": "is_balanced",
            "landmark_indices": "landmarks",
        },
    ),
    "missing_labels": RecordSchema(
        MissingLabels,
        {
            "labeled_mask": "mask",
            "is_classification": "are_signs",
        },
    ),
    # From X to features.
    "input_format": RecordSchema(
        InputFormat,
        {
            "feature_count": "n_features",
            "feature_names": "feature_names",
            "view_sizes": "view_sizes",
            "distance_embedding": "embedding",
            "table_encoder": "encoder",
            "column_names": "column_names",
        },
    ),
    "distance_embedding": RecordSchema(
        Embedding,
        {
            "landmark_indices": "landmarks",
            "means": "means",
            "projection": "projection",
            "path_lengths": "paths",
        },
    ),
    "table_encoder": RecordSchema(
        TableEncoder,
        {
            "column_names": "names",
            "numeric_indices": "numeric",
            "scaler": "scaling",
            "numeric_formats": "formats",
            "column_encoders": "others",
            "source_indices": "sources",
            "group_indices": "groups",
        },
    ),
    "scaler": RecordSchema(
        Scaling,
        {
            "fill_values": "fills",
            "factors": "factors",
            "centers": "centres",
            "indicator_indices": "marked",
            "nonconstant_mask": "varies",
            "clip_limits": "limits",
        },
    ),
    "number_format": RecordSchema(NumberFormat, NUMBER_FORMAT_FIELDS),
    "empty_format": RecordSchema(EmptyFormat, NUMBER_FORMAT_FIELDS),
    "duration_format": RecordSchema(
        DurationFormat,
        {
            "missing_markers": "markers",
            "clock_pattern": "clock_pattern",
            "has_only_two_fields": "has_only_two_fields",
        },
    ),
    "date_format": RecordSchema(
        DateFormat,
        {
            "missing_markers": "markers",
            "pattern": "pattern",
            "first_year": "first_year",
            "ignored_zones": "ignored_zones",
        },
    ),
    "ordinal_format": RecordSchema(
        RankFormat,
        {
            "missing_markers": "markers",
            "ranks": "ranks",
        },
    ),
    "dropped_column": RecordSchema(
        DroppedColumn,
        {
            "name": "name",
            "reason": "reason",
            "is_optional": "is_optional",
        },
    ),
    "date_column": RecordSchema(
        DateColumn,
        {
            "name": "name",
            "periods": "periods",
            "scaler": "scaling",
            "format": "format",
        },
    ),
    "category_column": RecordSchema(
        CategoryColumn,
        {
            "name": "name",
            "categories": "categories",
            "frequencies": "shares",
        },
    ),
    "text_column": RecordSchema(
        TextColumn,
        {
            "name": "name",
            "vocabulary": "terms",
            "idf": "idf",
            "components": "components",
            "mean": "mean",
        },
    ),
    "vector_column": RecordSchema(
        VectorColumn,
        {
            "name": "name",
            "scaler": "scaling",
            "factor": "factor",
            "is_only_column": "is_alone",
        },
    ),
    # From features to decision values.
    "predictor": RecordSchema(
        Predictor,
        {
            "components": "parts",
            "training_decisions": "decisions",
            "training_features": "X_fit",
            "intercept": "intercept",
            "metric": "metric",
            "metric_params": "metric_params",
            "approximate": "approximate",
            "matches_duplicates": "matches_copies",
            "self_loop_weight": "own_weight",
        },
        transient={"cache": Cache},
    ),
    "kernel": RecordSchema(
        Kernel,
        {
            "function": "function",
            "gamma": "gamma",
            "degree": "degree",
            "coef0": "coef0",
        },
    ),
    "kernel_expansion": RecordSchema(
        KernelExpansion,
        {
            "kernel": "kernel",
            "row_indices": "rows",
            "coefficients": "coef",
        },
    ),
    "neighbor_mean": RecordSchema(
        NeighborMean,
        {
            "values": "values",
            "neighbor_count": "n_neighbors",
            "uses_links": "follows_links",
            "weighting": "weights",
        },
    ),
    "smoothed_linear_model": RecordSchema(
        SmoothedLinear,
        {
            "values": "values",
            "neighbor_count": "n_neighbors",
            "uses_links": "follows_links",
            "weighting": "weights",
            "preprocessor": "preprocessor",
            "coefficients": "coef",
            "intercept": "intercept",
            "center": "centre",
            "restart_probability": "restart",
            "self_loop_weight": "loop",
            "mean_degree": "degree",
        },
    ),
    "preprocessor": RecordSchema(
        Preprocessor,
        {
            "origin": "origin",
            "idf": "idf",
        },
    ),
    "neighborhood_linear_model": RecordSchema(
        NeighborhoodLinear,
        {
            "values": "values",
            "neighbor_count": "n_neighbors",
            "uses_links": "follows_links",
            "weighting": "weights",
            "neighbor_values": "as_neighbor",
            "log_degree_slope": "slope",
        },
    ),
    "nystrom_extension": RecordSchema(
        EigenvectorExtension,
        {
            "eigenvalues": "eigenvalues",
            "eigenvectors": "eigenvectors",
            "coefficients": "coef",
            "graph_builder": "builder",
            "link_weight": "link_weight",
            "link_scales": "scales",
        },
    ),
    "column_kernel_expansion": RecordSchema(
        ColumnExpansion,
        {
            "basis": "reader",
            "kernels": "kernels",
            "row_indices": "rows",
            "coefficients": "coefs",
        },
    ),
    "column_basis": RecordSchema(
        ValuesAndRanks,
        {
            "centers": "centres",
            "deviations": "deviations",
            "quantiles": "quantiles",
            "rank_centers": "rank_centres",
            "rank_factors": "rank_factors",
        },
    ),
    "column_kernel": RecordSchema(
        ColumnKernel,
        {
            "linear_factors": "linear_factors",
            "radial_factors": "radial_factors",
            "linear_weight": "linear_share",
            "gamma": "gamma",
            "exponent": "exponent",
        },
    ),
    "ensemble_member": RecordSchema(
        Member,
        {
            "kernel_weights": "shares",
            "column_kernel": "kernel",
            "weight": "weight",
            "ridge": "ridge",
        },
    ),
    # From decision values to predictions and probabilities.
    "decoder": RecordSchema(
        Decoder,
        {
            "unlabeled_marker": "unlabeled",
            "classes": "classes",
            "indicator_values": "answers",
            "scale": "scale",
            "shift": "shift",
        },
    ),
    "transformed_decoder": RecordSchema(
        TransformedDecoder,
        {
            "unlabeled_marker": "unlabeled",
            "classes": "classes",
            "indicator_values": "answers",
            "scale": "scale",
            "shift": "shift",
            "transform": "transform",
            "damping": "damping",
            "lower_bound": "floor",
        },
    ),
    "target_transform": RecordSchema(
        TargetTransform,
        {
            "minimum": "minimum",
            "maximum": "maximum",
            "curvature": "curvature",
        },
    ),
    "label_distances": RecordSchema(
        PathsToLabels,
        {
            "path_lengths": "lengths",
            "unit": "unit",
        },
    ),
    "compression_report": RecordSchema(
        Compression,
        {
            "row_indices": "rows",
            "max_error": "max_error",
            "rms_error": "rms_error",
            "agreement": "agreement",
        },
    ),
}
