"""One column of a batch: a column of a form, in which a mask may hide some labels."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lapmcm._utils import Floats
from lapmcm.problems._form import Form
from lapmcm.problems._problem import Problem
from lapmcm.problems.terms import Regularizer, has_parts


def can_mask_labels(problem: Problem) -> bool:
    """Return whether the labels reach the form only as rows, and through no compiled term."""
    terms = problem.active_terms
    names = {name for name, term in terms.items() if not isinstance(term, Regularizer)}
    # The first test spares a compilation. A term with parts is compiled only if they do not fit.
    has_all_parts = all(map(has_parts, map(terms.__getitem__, names)))
    # Only a piece has a form, and all pieces have the same terms.
    return has_all_parts and names.isdisjoint(problem.pieces()[0][1].get_canonical_forms())


@dataclass(frozen=True, eq=False)
class LabelMask:
    """Other weights for the labels of a problem, of which a weight of 0 hides its label."""

    problem: Problem
    #: A weight for each of the n rows. Only those of the labelled rows are read.
    row_weights: Floats

    @cached_property
    def masked_problem(self) -> Problem:
        """The same problem, stated on the visible labels alone."""
        data = copy.copy(self.problem.data)
        weights = self.row_weights[data.labeled]
        is_visible = weights > 0
        data.labeled = data.labeled[is_visible]
        data.targets = data.targets[is_visible]
        data.weights = weights[is_visible] / weights.sum()
        return self.problem.replace(data=data)

    @cached_property
    def factors(self) -> Floats:
        """The factor on the cost of each label, in the order of the form's ``labeled``."""
        data = self.problem.data
        weights = self.row_weights[data.labeled]
        is_known = ~np.isnan(data.targets[:, : self.problem.width].T)
        # A loss is a weighted mean over the known labels of each column.
        normalization = (is_known @ data.weights) / (is_known @ weights)
        return (normalization[:, None] * (weights / data.weights))[is_known]


class BatchColumn(NamedTuple):
    """What one index of the batch axis stands for."""

    #: The form with all labels.
    form: Form
    #: The index among the form's columns.
    column: int
    mask: LabelMask | None = None

    def get_masked_form(self) -> Form:
        """Return the form without the hidden labels, for a method that takes no mask."""
        return self.form if self.mask is None else self.mask.masked_problem.form()
