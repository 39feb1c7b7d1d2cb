"""Many problems as one structure, and data with a batch axis."""

from lapmcm.problems.batch._batch import ProblemBatch, create_batches
from lapmcm.problems.batch._column import BatchColumn, LabelMask, can_mask_labels
from lapmcm.problems.batch._data import ProblemData
from lapmcm.problems.batch._labels import LabelData
from lapmcm.problems.batch._structure import ProblemStructure
