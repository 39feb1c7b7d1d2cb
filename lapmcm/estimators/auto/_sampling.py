"""Draws the members from the posterior of their hyperparameters."""

import copy
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_even_slices

from lapmcm._inputs import Labels
from lapmcm._linalg import threads_for
from lapmcm._utils import FitClock, Floats, Indices, Mask
from lapmcm.estimators.auto._evidence import (
    MAX_LABEL_COUNT,
    choose_class_ridges,
    get_temperature,
    select_patterns,
)
from lapmcm.estimators.auto._langevin import LangevinChain
from lapmcm.estimators.auto._likelihood import LabelBlock
from lapmcm.estimators.auto._members import Kernels, Member
from lapmcm.estimators.auto._prior import Prior
from lapmcm.estimators.auto._targets import TargetModel

#: The chain starts on this many labels. It continues on twice as many for a quarter of the steps,
#: and so on up to ``MAX_LABEL_COUNT``, so that the stages cost about the same.
FIRST_LABEL_COUNT = 128
#: A stage discards this share of its draws.
WARM_UP_DIVISOR = 4
#: Successive draws are alike, so the members are at least this many steps apart.
MIN_THINNING = 3
MAX_MEMBER_COUNT = 48
#: A regressor's warm-up estimates the curvatures and the outliers this many times.
TARGET_UPDATE_COUNT = 8
#: A target is transformed if that brings its mean leave-one-out error below this share.
MAX_ERROR_RATIO = 0.93
#: Among more classes, nearly every target says "not this one". The evidence then favours the kernel
#: that relates the fewest rows, so the given mix stands alone.
MAX_CLASS_COUNT = 32
#: A classifier's ridge where no label can be held out.
DEFAULT_RIDGE = 0.3


class RegressionSample(NamedTuple):
    """The members of a regression, and how they see its labels."""

    members: list[Member]
    #: For each target, that of its ``TargetTransform``.
    curvature: Floats
    #: For each entry of the labels' values.
    is_outlier: Mask


@dataclass
class TargetBlock:
    """Some entries of the labels' values, with their likelihood and their target model."""

    positions: Indices
    columns: Indices
    likelihood: LabelBlock
    model: TargetModel

    @property
    def entries(self) -> tuple[Indices, ...]:
        """The index of the block in the labels' values."""
        return np.ix_(self.positions, self.columns)


class Stage:
    """The posterior given some of the labels."""

    def __init__(self, prior: Prior, labels: Labels, positions: Indices) -> None:
        self.prior = prior
        self.label_count = len(positions)
        self.shape = labels.values.shape
        self.temperature = get_temperature(labels)
        self.blocks = []
        positions = np.sort(positions)
        reference = prior.transform(prior.start)[0]
        for columns, indices, known in select_patterns(labels.at(positions)):
            likelihood = LabelBlock(prior, known, labels.weights.mean())
            model = TargetModel(known.values, likelihood.compute_precision(reference))
            self.blocks.append(TargetBlock(positions[indices], columns, likelihood, model))

    def evaluate(self, position: Floats) -> tuple[float, Floats]:
        """Return the tempered log likelihood, and its gradient."""
        parameters, pull_back = self.prior.transform(position)
        total = 0.0
        gradient = np.zeros(len(position))
        for block in self.blocks:
            value, derivatives = block.likelihood.evaluate(parameters)
            total += value
            gradient += pull_back(derivatives)
        return total / self.temperature, gradient / self.temperature

    def run(self, chain: LangevinChain, step_count: int) -> list[Floats]:
        """Advance the chain, and return its draws."""
        with threads_for(self.label_count):
            draws = chain.run(self.evaluate, step_count)
        FitClock.current().report_progress(f"{step_count} kernels on {self.label_count} labels")
        return draws

    def update_targets(self, position: Floats, is_curved: Mask, rate: float = 1.0) -> Floats:
        """Estimate the curvatures and the outliers, and return the absolute held-out errors."""
        parameters = self.prior.transform(position)[0]
        errors = np.zeros(self.shape)
        for block in self.blocks:
            precision = block.likelihood.compute_precision(parameters)
            block.model.update_curvature(precision, is_curved[block.columns], rate)
            block.model.update_outliers(precision)
            block.likelihood.set_targets(block.model.compute_targets())
            predictions = block.model.predict_held_out(precision)
            errors[block.entries] = np.abs(predictions - block.model.values)
        return errors

    def get_outliers(self) -> Mask:
        """Return which entries of the labels' values are outliers in this stage."""
        is_outlier = np.zeros(self.shape, dtype=bool)
        for block in self.blocks:
            is_outlier[block.entries] = block.model.is_outlier
        return is_outlier

    def warm_up(self, chain: LangevinChain, step_count: int, is_curved: Mask) -> Floats:
        """Alternate the chain with ``update_targets``, and return the second half's mean errors."""
        errors = []
        half = TARGET_UPDATE_COUNT // 2
        for index, steps in enumerate(np.array_split(range(step_count), TARGET_UPDATE_COUNT)):
            self.run(chain, len(steps))
            # In the second half, the curvature is the running mean of its estimates.
            rate = 1 / max(index - half + 1, 1)
            errors.append(self.update_targets(chain.position, is_curved, rate))
        return np.mean(errors[half:], axis=0)


def sample_class_members(
    kernels: Kernels, labels: Labels, order: Indices, step_count: int
) -> list[Member]:
    """Return a classifier's members.

    ``order`` holds the labels' positions, in an order that does not depend on that of the rows.
    """
    members = [Member(kernels.common.shares, ridge=DEFAULT_RIDGE)]
    if not kernels.can_weigh(labels):
        return members
    shuffled = np.random.default_rng(0).permutation(order)
    schedule = plan_stages(len(order), step_count)
    if labels.codes is None or labels.values.shape[1] <= MAX_CLASS_COUNT:
        prior = Prior(kernels, labels.at(np.sort(shuffled[:FIRST_LABEL_COUNT])))
        chain = LangevinChain(prior.start)
        for label_count, count in schedule:
            draws = Stage(prior, labels, shuffled[:label_count]).run(chain, count)
        members = create_members(prior, draws[len(draws) // WARM_UP_DIVISOR :])
    return choose_class_ridges(kernels, members, labels.at(np.sort(shuffled[:MAX_LABEL_COUNT])))


def sample_regression_members(
    kernels: Kernels, labels: Labels, order: Indices, step_count: int
) -> RegressionSample:
    """Return a regressor's members, as ``sample_class_members`` does a classifier's."""
    shuffled = np.random.default_rng(0).permutation(order)
    prior = Prior(kernels, labels.at(np.sort(shuffled[:FIRST_LABEL_COUNT])))
    curvature = np.zeros(labels.values.shape[1])
    if not kernels.can_weigh(labels):
        draws = list(np.random.default_rng(0).standard_normal((step_count, len(prior.start))))
        members = create_members(prior, draws[step_count // WARM_UP_DIVISOR :])
        return RegressionSample(members, curvature, np.zeros(labels.values.shape, dtype=bool))

    (label_count, count), *later_stages = plan_stages(len(order), step_count)
    stage = Stage(prior, labels, shuffled[:label_count])
    stage, chain, is_curved = choose_transform(stage, count // WARM_UP_DIVISOR)
    draws = stage.run(chain, count - count // WARM_UP_DIVISOR)
    for label_count, count in later_stages:
        stage = start_stage(prior, labels, shuffled[:label_count], chain.position, is_curved)
        draws = stage.run(chain, count)[count // WARM_UP_DIVISOR :]
    for block in stage.blocks:
        curvature[block.columns] = block.model.curvature
    is_outlier = stage.get_outliers()
    # The labels that the chain has not seen may hold outliers too.
    if len(shuffled) > MAX_LABEL_COUNT:
        for batch in gen_even_slices(len(shuffled), len(shuffled) // FIRST_LABEL_COUNT):
            if batch.stop > MAX_LABEL_COUNT:
                stage = start_stage(prior, labels, shuffled[batch], chain.position, is_curved)
                is_outlier |= stage.get_outliers()
    return RegressionSample(create_members(prior, draws), curvature, is_outlier)


def plan_stages(label_count: int, step_count: int) -> list[tuple[int, int]]:
    """Return the number of labels and of steps in each stage."""
    schedule = [(FIRST_LABEL_COUNT, step_count)]
    while schedule[-1][0] < min(label_count, MAX_LABEL_COUNT):
        size, count = schedule[-1]
        schedule.append((2 * size, max(count // 4, 1)))
    return schedule


def choose_transform(stage: Stage, step_count: int) -> tuple[Stage, LangevinChain, Mask]:
    """Warm up without transforms and with them, and return the better and the curved targets.

    Their held-out errors in the unit of y decide. The likelihood counts a small error among small
    targets as much as a large one among large targets, and so would give up a linear relation to a
    skewed feature.
    """
    chain = LangevinChain(stage.prior.start)
    is_curved = np.zeros(stage.shape[1], dtype=bool)
    plain_errors = stage.warm_up(chain, step_count, is_curved)
    curved_stage = copy.copy(stage)
    curved_stage.blocks = [
        replace(block, likelihood=copy.copy(block.likelihood), model=copy.copy(block.model))
        for block in stage.blocks
    ]
    curved_chain = copy.deepcopy(chain)
    curved_stage.update_targets(chain.position, ~is_curved)
    curved_errors = curved_stage.warm_up(curved_chain, step_count, ~is_curved)
    plain_outliers = stage.get_outliers()
    is_scored = ~(plain_outliers & curved_stage.get_outliers())
    plain_total = plain_errors.sum(axis=0, where=is_scored)
    is_curved = curved_errors.sum(axis=0, where=is_scored) < MAX_ERROR_RATIO * plain_total
    # A label that the transform explains belongs to the tail, and must not be left out.
    is_curved |= (plain_outliers & is_scored).any(axis=0)
    if not is_curved.any():
        return stage, chain, is_curved
    curved_stage.update_targets(curved_chain.position, is_curved, rate=0.0)
    return curved_stage, curved_chain, is_curved


def start_stage(
    prior: Prior, labels: Labels, positions: Indices, position: Floats, is_curved: Mask
) -> Stage:
    """Return a stage on other labels, with the target models that suit the chain's position."""
    stage = Stage(prior, labels, positions)
    for _ in range(2):  # The first curvature is estimated with the outliers still in.
        stage.update_targets(position, is_curved)
    return stage


def create_members(prior: Prior, draws: list[Floats]) -> list[Member]:
    """Return members of equal weight, from thinned draws."""
    thinned = draws[:: -max(MIN_THINNING, math.ceil(len(draws) / MAX_MEMBER_COUNT))]
    return [prior.create_member(draw, 1 / len(thinned)) for draw in thinned]
