"""The shifts that follow a solve, for many fits at once."""

from collections.abc import Callable
from dataclasses import dataclass, field

from lapmcm._inputs import Labels
from lapmcm._utils import Fingerprint, Floats, Matrix
from lapmcm.graph import Graph
from lapmcm.kernels import Kernel
from lapmcm.postprocessing import compute_unreached_shifts


@dataclass(frozen=True)
class Postprocessor:
    """Equal postprocessors give equal shifts, so their fits go through one call."""

    #: The identities of the graph and the kernel, and the parameters that the offsets depend on.
    key: tuple[int, int, Fingerprint]
    graph: Graph = field(compare=False)
    kernel: Kernel = field(compare=False)
    #: The features, if the components without a label are to be shifted.
    X: Matrix | None = field(compare=False)
    compute_offsets: Callable[[Floats, Labels, Graph], Floats] = field(compare=False)

    def shift_decisions(self, decisions: Floats, labels: Labels) -> Floats:
        """Return the decision values of models, given their f + b as fits × rows × columns."""
        if self.X is not None and self.graph.n_edges:
            by_row = decisions.swapaxes(0, 1)
            shifts = compute_unreached_shifts(self.X, by_row, self.graph, labels, self.kernel)
            decisions = decisions + shifts.swapaxes(0, 1)
        return decisions + self.compute_offsets(decisions, labels, self.graph)[:, None]
