"""The minimisation of the held-out loss under a prior, by L-BFGS."""

from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from lapmcm._inputs import is_automatic, offset, shifted, variances
from lapmcm._utils import Clock, Floats, collecting
from lapmcm.derivatives import Statement, is_weight, scale_edges
from lapmcm.fitting import FitInputs, Fold, compute_held_out_values
from lapmcm.graph import Graph, weight_scale
from lapmcm.model_selection._hypergradient import HeldOutLoss, compute_held_out_loss
from lapmcm.model_selection._log_space import LogSpace
from lapmcm.model_selection._scoring import mean_loss
from lapmcm.model_selection._shared_rows import create_candidate_model
from lapmcm.solvers import Result

#: The most evaluations in a line search. A rebuilt graph makes the loss jump, and more seldom help.
MAX_LINE_SEARCH_STEPS = 6
#: The factors that are tried on each weight and on the width, before the descent. They are taken if
#: they lower the objective by MIN_SCAN_GAIN.
WEIGHT_FACTORS = (1e-4, 1e-2, 0.1, 1.0, 10.0, 1e2, 1e4)
WIDTH_FACTORS = (0.03, 0.2, 1.0, 10.0)
MIN_SCAN_GAIN = 1.0
#: The numbers of dominant entries, and the factors on an array's mean, that are tried before a
#: descent under a wider prior.
ENTRY_COUNTS = (2, 4, 8)
MEAN_FACTORS = (1.0, 3.0, 10.0, 100.0)
#: Stepwise selection then adds or removes one of the entries that have grown most, in each step.
MAX_CANDIDATE_ENTRIES = 50
MAX_SELECTION_STEPS = 4
#: A point is not evaluated if a logarithm is further than this from its start.
MAX_LOG_DISTANCE = 25.0
#: Features count as being in different units if their variances differ by over this factor.
MIN_VARIANCE_RATIO = 2.0

#: The indices of the dominant variables, and the factor on their arrays' means.
Selection = tuple[frozenset[int], float]


class Trial(NamedTuple):
    """An evaluated point."""

    #: The negative log posterior, up to a constant, and its gradient by the variables.
    objective: float
    gradient: Floats
    variables: Floats
    parameters: dict[str, Floats]


class Descent:
    """Evaluates a learner's folds at other values of some parameters, and keeps the history."""

    def __init__(
        self, inputs: FitInputs, folds: list[Fold], names: list[str], clock: Clock
    ) -> None:
        self.history: list[dict[str, Any]] = []
        self.iteration_count = 0
        self._inputs = inputs
        # The offsets of balance="auto" make the loss jump, which would trap a line search.
        has_jumps = is_automatic(getattr(inputs.estimator, "balance", None))
        self._smoothing = {"balance": False} if has_jumps else {}
        self._folds = folds
        self._names = names
        self._clock = clock
        self._last_results: dict[bytes, Result] = {}
        self._label_count = len(np.unique(np.concatenate([fold.tested for fold in folds])))
        with collecting():  # The final fit issues these warnings.
            self.statement = Statement(inputs)
        # This refuses a name that has no derivative, while its value is still the estimator's.
        with collecting():
            compute_held_out_loss(inputs, folds[:1], names, self._last_results)

    def create_inputs(self, parameters: dict[str, Floats]) -> FitInputs:
        """Return the inputs of a fit on all labels, with these parameters and edge weights."""
        parameters = convert_scalars(parameters)
        dataset = self._inputs.dataset
        if (weights := parameters.pop("edge_weight", None)) is not None:
            original = self.statement.graph
            graph = Graph(original, as_given=True)
            graph.adjacency = scale_edges(original, weights / original.edges()[2])
            graph.weight_unit = weight_scale(original)
            dataset = replace(dataset, adjacency=graph, views=())
        learner = create_candidate_model(self._inputs.estimator, parameters)
        return FitInputs(learner, dataset, self._inputs.labels)

    def compute_loss(self, parameters: dict[str, Floats], names: list[str]) -> HeldOutLoss:
        """Return the estimator's held-out loss; with ``names``, the descent's and its gradient."""
        inputs = self.create_inputs(parameters)
        inputs = inputs.with_parameters(**self._smoothing) if names else inputs
        with collecting():  # A point that is not solved accurately raises an error.
            return compute_held_out_loss(inputs, self._folds, names, self._last_results)

    def find_start(self) -> dict[str, Floats]:
        """Return the estimator's values, with each weight and the width at its best decade.

        Where a term is negligible the loss is flat in its weight, so a descent would stay there.
        """
        candidates = self.list_initial_values()
        return self._scan_decades(candidates[int(self._compute_rough_losses(candidates).argmin())])

    def correct_for_offsets(self, parameters: dict[str, Floats]) -> dict[str, Floats]:
        """Return a descent's result, or other decades if the offsets that it left out spoil it."""
        if not self._smoothing:
            return parameters
        return self._scan_decades(parameters, with_offsets=True)

    def _scan_decades(
        self, best: dict[str, Floats], with_offsets: bool = False
    ) -> dict[str, Floats]:
        """A wider kernel needs a smaller ``gamma_a``, so those two are scanned together."""
        (best_loss,) = self._compute_rough_losses([best], with_offsets)
        kernel_names = sorted({"gamma", "gamma_a"} & set(self._names))
        groups = [[name] for name in self._names if is_weight(name) and name not in kernel_names]
        if kernel_names:
            groups.insert(0, kernel_names)
        for names in groups:
            grids = [WIDTH_FACTORS if name == "gamma" else WEIGHT_FACTORS for name in names]
            candidates = [
                best | {name: np.asarray(k * best[name]) for name, k in zip(names, ks, strict=True)}
                for ks in product(*grids)
            ]
            losses = self._compute_rough_losses(candidates, with_offsets)
            if self._is_better(losses.min(), best_loss):
                best = candidates[losses.argmin()]
                best_loss = losses.min()
            self._clock.report(f"scanned {' and '.join(names)}: held-out loss {best_loss:.6g}")
        return best

    def find_sparse_start(self, space: LogSpace, variables: Floats) -> Floats:
        """Return these variables, or ones of lower loss at which a few entries dominate.

        A narrow kernel on a few features is seldom downhill from a wide one on all of them, and
        nor is a feature without a linear effect. So stepwise selection chooses the entries.
        """
        ranking = space.rank_entries(variables)[:MAX_CANDIDATE_ENTRIES]

        def select_best(choices: list[Selection]) -> tuple[float, Selection]:
            points = [space.concentrate_entries(variables, *choice) for choice in choices]
            losses = self._compute_rough_losses(list(map(space.compute_parameters, points)))
            return losses.min(), choices[losses.argmin()]

        leaders = [frozenset(ranking[:count]) for count in ENTRY_COUNTS]
        loss, selection = select_best(list(product(dict.fromkeys(leaders), MEAN_FACTORS)))
        for _ in range(MAX_SELECTION_STEPS):
            entries, factor = selection
            neighbors = [(entries ^ {entry}, factor) for entry in ranking if entries != {entry}]
            new_loss, new_selection = select_best([selection, *neighbors])
            if not self._is_better(new_loss, loss):
                break
            loss, selection = new_loss, new_selection
        self._clock.report(f"selected {len(selection[0])} entries: held-out loss {loss:.6g}")
        point = space.concentrate_entries(variables, *selection)
        (dense_loss,) = self._compute_rough_losses([space.compute_parameters(variables)])
        is_taken = self._is_better(loss, dense_loss) and _is_in_range(space, point)
        return point if is_taken else variables

    def _is_better(self, new_loss: float, old_loss: float) -> bool:
        return self._label_count * np.log(old_loss / new_loss) > 2 * MIN_SCAN_GAIN

    def _compute_rough_losses(
        self, candidates: list[dict[str, Floats]], with_offsets: bool = False
    ) -> Floats:
        """Return the held-out losses, from the batches of a grid search."""
        labels = self._inputs.labels.drop_class_weights()
        all_inputs = [
            self.create_inputs(candidate).with_parameters(**{} if with_offsets else self._smoothing)
            for candidate in candidates
        ]
        values = np.array(compute_held_out_values(all_inputs, self._folds))
        tested = np.flatnonzero(~np.isnan(values[0]).all(axis=1))
        losses = mean_loss((values - labels.values)[:, tested] ** 2, labels.at(tested))
        return losses.clip(min=np.finfo(float).tiny)

    def list_initial_values(self) -> list[dict[str, Floats]]:
        """Return the estimator's values. A rule for the RBF width gives one for each feature."""
        statement = self.statement
        start = {}
        for name in self._names:
            is_edges = name == "edge_weight"
            value = statement.graph.edges()[2] if is_edges else statement.get_parameter(name)
            start[name] = np.array(value, float)
            if not (start[name] > 0).all():
                raise ValueError(
                    f"The search works on logarithms, so {name} must start positive; its least "
                    f"value is {start[name].min():g}. Set it in the estimator."
                )
        learner = statement.learner
        dataset = self._inputs.dataset
        has_rule = isinstance(learner.gamma, str) and learner.kernel == "rbf"
        if "gamma" not in start or not has_rule or dataset.distances is not None:
            return [start]
        spreads = variances(shifted(dataset.X, offset(dataset.X)))
        spreads = np.where(spreads > 0, spreads, spreads.mean() or 1.0)
        candidates = [start | {"gamma": np.full(len(spreads), start["gamma"])}]
        if spreads.max() <= MIN_VARIANCE_RATIO * spreads.min():
            return candidates
        # These widths are the rule's on standardised features, as nearly as the rule is "spread".
        return [*candidates, start | {"gamma": start["gamma"] * spreads.mean() / spreads}]

    def minimize(self, space: LogSpace, initial: Floats, max_iter: int, tol: float) -> Trial:
        """Return the best point of a descent from ``initial``."""
        trials = [self._evaluate(space, initial)]

        def compute_objective(variables: Floats) -> tuple[float, Floats]:
            try:
                is_new = not np.array_equal(variables, initial)
                trial = self._evaluate(space, variables) if is_new else trials[0]
            except (ValueError, ArithmeticError) as error:
                # The point is out of a parameter's range, or too extreme to be solved accurately.
                self._clock.report(f"skipped a point: {error}")
                return trials[0].objective + self._label_count, np.zeros(space.size)
            trials.append(trial)
            return trial.objective, trial.gradient

        objectives = [trials[0].objective]

        def check_progress(intermediate_result: Any) -> None:
            self.iteration_count += 1
            objectives.append(intermediate_result.fun)
            if len(objectives) > 2 and objectives[-3] - objectives[-1] < 2 * tol:
                raise StopIteration

        options = {"maxiter": max_iter, "maxls": MAX_LINE_SEARCH_STEPS}
        minimize(
            compute_objective,
            initial,
            jac=True,
            method="L-BFGS-B",
            callback=check_progress,
            options=options,
        )
        return min(trials, key=lambda trial: trial.objective)

    def _evaluate(self, space: LogSpace, variables: Floats) -> Trial:
        if not _is_in_range(space, variables):
            raise OverflowError(f"a logarithm is over {MAX_LOG_DISTANCE:g} from its start.")
        parameters = space.compute_parameters(variables)
        held_out = self.compute_loss(parameters, self._names)
        loss = max(held_out.loss, np.finfo(float).tiny)
        # The held-out errors count as Gaussian, with the variance that suits them best.
        objective = (self._label_count * np.log(loss) + variables @ variables) / 2
        by_variable = space.compute_gradient(parameters, held_out.gradients)
        gradient = self._label_count / (2 * loss) * by_variable + variables
        self.history.append(
            {
                "params": parameters,
                "loss": held_out.loss,
                "objective": float(objective),
                "prior_scale": space.entry_scale,
                "time": self._clock.elapsed,
            }
        )
        self._clock.report(
            f"evaluation {len(self.history)}, prior_scale {space.entry_scale:g}: held-out loss "
            f"{held_out.loss:.6g}, objective {objective:.6g}"
        )
        return Trial(objective, gradient, variables.copy(), parameters)


def convert_scalars(parameters: dict[str, Floats]) -> dict[str, Floats]:
    """Return the parameters with a float for each array without dimensions."""
    return {name: value if np.ndim(value) else float(value) for name, value in parameters.items()}


def _is_in_range(space: LogSpace, variables: Floats) -> bool:
    return bool(np.abs(space.scales * variables).max() <= MAX_LOG_DISTANCE)
