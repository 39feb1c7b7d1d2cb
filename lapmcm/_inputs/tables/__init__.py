"""Encoding tables of mixed columns as numbers, for ``AutoClassifier`` and ``AutoRegressor``.

The encoding is fitted on all training rows and uses no label. ``_containers`` splits X into
columns, ``_inference`` chooses the type and format of each, and ``_encoder`` joins their features.
"""

from lapmcm._inputs.tables._categories import CategoryColumn, RankFormat
from lapmcm._inputs.tables._column_names import check_column_order
from lapmcm._inputs.tables._columns import Column, DroppedColumn
from lapmcm._inputs.tables._containers import explain_table, get_column_names, would_be_misread
from lapmcm._inputs.tables._dates import DateColumn, DateFormat
from lapmcm._inputs.tables._durations import DurationFormat
from lapmcm._inputs.tables._encoder import TableEncoder
from lapmcm._inputs.tables._formats import CellFormat
from lapmcm._inputs.tables._numbers import EmptyFormat, NumberFormat, parse_target_strings
from lapmcm._inputs.tables._scaling import Scaling, fenced
from lapmcm._inputs.tables._text import TextColumn
from lapmcm._inputs.tables._vectors import VectorColumn
