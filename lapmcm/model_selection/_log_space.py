"""The variables of a gradient search: the parameters' logarithms, in units of their prior."""

from collections.abc import Collection, Mapping

import numpy as np

from lapmcm._utils import Floats

#: The prior deviations of the logarithm of a number, and of a common factor on an array.
NUMBER_SCALE = 3.0
COMMON_SCALE = 1.5
#: The logarithm of the factor by which the entries of a concentrated array exceed the others.
LOG_CONTRAST = 6.0


class LogSpace:
    """Maps variables with a standard normal prior to positive parameters. 0 is the start.

    Each parameter has a variable for a common factor. Each entry of an array has another, for a
    factor whose logarithm has the deviation ``entry_scale``.
    """

    def __init__(self, start: Mapping[str, Floats], entry_scale: float) -> None:
        self.entry_scale = entry_scale
        self._start = start
        sizes = [1 + value.size * bool(value.ndim) for value in start.values()]
        self._boundaries = np.cumsum(sizes)[:-1]
        self.size = sum(sizes)
        #: The prior deviation of each variable's logarithm.
        self.scales = np.full(self.size, float(entry_scale))
        common_scales = [COMMON_SCALE if value.ndim else NUMBER_SCALE for value in start.values()]
        self.scales[np.r_[0, self._boundaries]] = common_scales

    def compute_parameters(self, variables: Floats) -> dict[str, Floats]:
        """Return each parameter's value, as a float or an array."""
        parameters = {}
        all_logs = np.split(self.scales * variables, self._boundaries)
        for (name, start), logs in zip(self._start.items(), all_logs, strict=True):
            entry_logs = logs[1:].reshape(start.shape) if start.ndim else 0.0
            value = start * np.exp(logs[0] + entry_logs)
            parameters[name] = value if start.ndim else float(value)
        return parameters

    def rank_entries(self, variables: Floats) -> list[int]:
        """Return the indices of the arrays' entry variables, from the one that has grown most."""
        indices = np.delete(np.arange(self.size), np.r_[0, self._boundaries])
        return indices[np.argsort(-variables[indices], kind="stable")].tolist()

    def concentrate_entries(
        self, variables: Floats, indices: Collection[int], factor: float
    ) -> Floats:
        """Return variables at which each array's sum is multiplied by ``factor``, and lies in its
        entries among ``indices``. An array without such an entry does not change.
        """
        all_logs = np.split(self.scales * variables, self._boundaries)
        masks = np.split(np.isin(np.arange(self.size), list(indices)), self._boundaries)
        for start, logs, mask in zip(self._start.values(), all_logs, masks, strict=True):
            if mask.any():
                total = start.ravel() @ np.exp(logs[1:])
                logs[1:] = LOG_CONTRAST * (mask[1:] - mask[1:].mean())
                logs[0] += np.log(factor * total / (start.ravel() @ np.exp(logs[1:])))
        return np.concatenate(all_logs) / self.scales

    def compute_gradient(
        self, parameters: Mapping[str, Floats], gradients: Mapping[str, Floats]
    ) -> Floats:
        """Return the gradient by the variables, given those by the parameters."""
        parts = []
        for name, start in self._start.items():
            by_log = np.ravel(parameters[name] * gradients[name])
            parts += [[by_log.sum()], by_log if start.ndim else []]
        return self.scales * np.concatenate(parts)
