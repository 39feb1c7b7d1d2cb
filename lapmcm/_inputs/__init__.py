"""Reading and checking what users pass: labels, features, tables, names and adjacencies."""

from lapmcm._inputs._adjacency import read_adjacency, read_edges
from lapmcm._inputs._containers import materialize
from lapmcm._inputs._features import (
    are_ordinary,
    blocks_of,
    canonical_order,
    checked_rows,
    draw_column_direction,
    draw_direction,
    extremes,
    lengths_from_centre,
    made_dense,
    offset,
    shifted,
    tidied,
    variances,
)
from lapmcm._inputs._input_format import (
    InputFormat,
    InputParameters,
    encode_features,
    get_field_names,
    get_format_key,
    read_features,
    read_new_rows,
)
from lapmcm._inputs._label_checks import (
    check_labels,
    check_no_marker_as_text,
    check_wrappers,
)
from lapmcm._inputs._labels import (
    are_classes,
    as_array,
    has_label_sets,
    is_automatic,
    read_any_labels,
    read_groups,
    read_label_sets,
    read_labels,
)
from lapmcm._inputs._links import read_links
from lapmcm._inputs._marker_class import check_no_class_is_the_marker
from lapmcm._inputs._names import Names, index_of, preview
from lapmcm._inputs._node_data import MissingNodeData, NodeData, select_node_data
from lapmcm._inputs._nodes import Adjacency, as_numbers
from lapmcm._inputs._row_order import RowOrder, find_node_order, has_node_names, infer_nodes
from lapmcm._inputs._spellings import in_one_spelling, spelling
from lapmcm._inputs._stratification import can_stratify, is_measurement
from lapmcm._inputs._target_readers import (
    check_labeled,
    read_class_targets,
    read_multilabel_targets,
    read_regression_targets,
)
from lapmcm._inputs._targets import Labels, read_weights, squeeze_columns
from lapmcm._inputs._views import present_rows, read_views
from lapmcm._inputs.tables import (
    CategoryColumn,
    CellFormat,
    Column,
    DateColumn,
    DateFormat,
    DroppedColumn,
    DurationFormat,
    EmptyFormat,
    NumberFormat,
    RankFormat,
    Scaling,
    TableEncoder,
    TextColumn,
    VectorColumn,
    check_column_order,
    fenced,
    get_column_names,
    parse_target_strings,
)
