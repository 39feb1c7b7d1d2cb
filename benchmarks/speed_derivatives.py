"""The time and the memory of GraphLayer, alone and beside cvxpylayers.

The layer was tuned on usps and coil. The other sets were first run for these tables.
"""

from functools import partial
from time import perf_counter

import cvxpy as cp
import numpy as np
import torch
from harness import peak_bytes, peak_process_bytes, print_table, report

from lapmcm import TFMCM, LapMCM, LapRLS, LapSVM
from lapmcm.datasets import load
from lapmcm.graph import Graph, KNNGraph
from lapmcm.model_selection import hide_labels
from lapmcm.problems import Regularizer, TrendFilter
from lapmcm.torch import GraphLayer

LABEL_COUNT = 100
STEP_COUNT = 5
#: Between two steps each feature moves by this fraction of its deviation.
STEP_SIZE = 0.01
GAMMA_A = 1e-4
#: The weight of each edge in the graph term, and the width of the dead zone.
EDGE_COST = 3e-5
WIDTH = 0.05
#: The peer's tolerances, loosest first, and the error that its gradient may have.
PEER_TOLERANCES = (1e-8, 1e-10, 1e-12, 1e-14)
MAX_GRADIENT_ERROR = 1e-4


class DeadZone(Regularizer):
    width: float = WIDTH

    def expression(self, f, graph):
        return cp.sum(cp.pos(cp.abs(graph.difference() @ f) - self.width))


TERMS = {"ℓ1": TrendFilter, "dead zone": DeadZone}


def load_sample(name, row_count):
    """Return centred rows whose mean squared norm is 1, their ±1 targets, and some labels."""
    data = load(name)
    rows = np.random.default_rng(0).permutation(len(data.y))[:row_count]
    X = data.X[rows] - data.X[rows].mean(axis=0)
    classes = data.y[rows] % 2 if name == "mnist" else data.y[rows]
    class_count = classes.max() + 1
    targets = 2.0 * (np.eye(class_count)[classes] if class_count > 2 else classes) - 1
    y = hide_labels(classes, per_class=LABEL_COUNT // class_count, random_state=0)
    return X / np.sqrt(X.var(axis=0).sum()), targets, y


def time_steps(forward, X, targets, step_count=STEP_COUNT):
    """Return the median seconds of both passes after a first step, and that step's gradient."""
    generator = np.random.default_rng(0)
    seconds = []
    gradients = []
    for _ in range(step_count + 1):
        features = torch.tensor(X, requires_grad=True)
        started = perf_counter()
        scores = forward(features)
        forward_end = perf_counter()
        (scores - torch.as_tensor(targets)).square().mean().backward()
        seconds.append((forward_end - started, perf_counter() - forward_end))
        gradients.append(features.grad.numpy())
        X = X + STEP_SIZE * X.std() * generator.normal(size=X.shape)
    return *np.median(seconds[1:] or seconds, axis=0), gradients[0]


def compare_passes():
    """The backward pass beside the forward pass on 1000 rows, with the graph built from X."""
    learners = {
        "LapRLS": LapRLS(),
        "LapSVM": LapSVM(),
        "LapMCM": LapMCM(),
        "TFMCM": TFMCM(),
        "LapRLS, dead zone": LapRLS(regularizer=DeadZone()),
    }
    names = ["sslbook_usps", "sslbook_coil", "sslbook_digit1", "uspst"]
    rows = {label: [] for label in learners}
    ratios = []
    for name in names:
        X, targets, y = load_sample(name, 1000)
        for label, learner in learners.items():
            forward, backward, _ = time_steps(partial(GraphLayer(learner), y=y), X, targets, 3)
            ratios.append(backward / forward)
            rows[label].append(f"{forward:.2f} + {backward:.2f} ({ratios[-1]:.0%})")
    print_table("Forward + backward, s", [name.removeprefix("sslbook_") for name in names], rows)
    report("Backward over forward, worst case", max(ratios), at_most=0.5)


def compute_edge_weights(features, edges):
    return torch.exp(-(features[edges[0]] - features[edges[1]]).square().sum(dim=1))


def create_our_step(term, X, y):
    edges = torch.tensor(np.array(KNNGraph().build(X).edges()[:2]), dtype=torch.long)
    weights = {"gamma_a": GAMMA_A, "gamma_i": EDGE_COST * len(y) ** 2}
    layer = GraphLayer(LapRLS(gamma=1.0, regularizer=TERMS[term](), **weights))
    return lambda features: layer(features, y, edges, compute_edge_weights(features, edges))


def create_peer_step(term, X, y, tolerance):
    """State the same problem as the peer solves it fastest: with γ_A K⁻¹ as a parameter."""
    from cvxpylayers.torch import CvxpyLayer

    pairs = np.array(KNNGraph().build(X).edges()[:2])
    edges = torch.tensor(pairs, dtype=torch.long)
    incidence = Graph.from_edges(pairs.T, n_nodes=len(y)).difference()
    labeled = np.flatnonzero(y >= 0)
    f, b, costs = cp.Variable(len(y)), cp.Variable(), cp.Variable(pairs.shape[1])
    precision = cp.Parameter((len(y), len(y)), PSD=True)
    roots = cp.Parameter(pairs.shape[1])
    differences = cp.multiply(roots, incidence @ f)
    width = WIDTH if term == "dead zone" else 0.0
    constraints = [costs >= differences - width, costs >= -differences - width]
    constraints += [costs >= 0] if width else []
    loss = cp.sum_squares(2.0 * y[labeled] - 1 - f[labeled] - b) / len(labeled)
    objective = loss + cp.quad_form(f, precision) + EDGE_COST * cp.sum(costs)
    settings = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tolerance)
    layer = CvxpyLayer(
        cp.Problem(cp.Minimize(objective), constraints),
        [precision, roots],
        [f, b],
        solver="MOREAU",
        solver_args={"ipm_settings": settings},
    )

    def forward(features):
        norms = features.square().sum(dim=1)
        kernel = torch.exp(2 * features @ features.T - norms - norms[:, None])
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
        values, intercept = layer(GAMMA_A * inverse, compute_edge_weights(features, edges).sqrt())
        return values + intercept

    return forward


def run_steps(name, term, tolerance, step_count):
    """Time our layer, or with a tolerance the peer's."""
    X, targets, y = load_sample(name, 1000)
    if tolerance is None:
        return time_steps(create_our_step(term, X, y), X, targets, step_count)
    return time_steps(create_peer_step(term, X, y, tolerance), X, targets, step_count)


def measure_gradient_error(name, term, gradient):
    """Return the relative error of the slope along the gradient, from a central difference."""
    X, targets, y = load_sample(name, 1000)
    forward = create_our_step(term, X, y)
    step = 1e-6 * gradient / np.linalg.norm(gradient)
    above, below = (
        np.mean((forward(torch.tensor(X + sign * step)).numpy() - targets) ** 2) for sign in (1, -1)
    )
    return abs((above - below) / (2 * np.vdot(gradient, step)) - 1)


def run_peer(name, term, expected):
    """Return the tolerance, gradient error, bytes and seconds of the peer's best run.

    Its tolerance is tightened until its gradient is within MAX_GRADIENT_ERROR of ``expected``, or
    until that no longer halves its error.
    """
    runs = []
    for tolerance in PEER_TOLERANCES:
        size, (*seconds, gradient) = peak_process_bytes(
            partial(run_steps, name, term, tolerance, 2)
        )
        error = np.linalg.norm(gradient - expected) / np.linalg.norm(expected)
        print(f"{name}, {term}: the peer's error at {tolerance:g} is {error:.0e}")
        if runs and error > runs[-1][1] / 2:
            break
        runs.append((tolerance, error, size, seconds))
        if error <= MAX_GRADIENT_ERROR:
            break
    return runs[-1]


def compare_with_cvxpylayers():
    """A training step on 1000 rows, each side in a process of its own.

    Both keep the first step's edges, since the peer would have to compile again for others. Its
    compilation and its first step are not timed.
    """
    rows = {}
    speedups = []
    for name in ("sslbook_usps", "sslbook_digit1"):
        for term in TERMS:
            our_bytes, (*our_seconds, expected) = peak_process_bytes(
                partial(run_steps, name, term, None, STEP_COUNT)
            )
            tolerance, error, peer_bytes, peer_seconds = run_peer(name, term, expected)
            speedups.append(sum(peer_seconds) / sum(our_seconds))
            rows[f"{name.removeprefix('sslbook_')}, {term}"] = [
                "{:.2f} + {:.2f}".format(*our_seconds),
                "{:.2f} + {:.2f}".format(*peer_seconds),
                f"{speedups[-1]:.1f}×",
                f"{our_bytes / 1e6:.0f}; {peer_bytes / 1e6:.0f}",
                f"{measure_gradient_error(name, term, expected):.0e}; {error:.0e} at {tolerance:g}",
            ]
    columns = ["Ours, s", "cvxpylayers, s", "Speed-up", "Peak MB: ours; theirs", "Gradient error"]
    print_table("Forward + backward", columns, rows)
    report("Speed-up over cvxpylayers, worst case", min(speedups), at_least=10)


def record_step(seconds, forward, X, targets):
    seconds += time_steps(forward, X, targets, 0)[:2]


def measure_many_rows():
    """Odd against even digits of MNIST, on the low-rank kernel and with the graph built from X."""
    rows = {}
    X, targets, y = load_sample("mnist", 2100)
    time_steps(partial(GraphLayer(TFMCM(rank=16)), y=y), X[:, 300:320], targets, 0)  # Load numba.
    for term, regularizer in TERMS.items():
        for row_count in (5000, 20_000):
            X, targets, y = load_sample("mnist", row_count)
            X = X @ np.linalg.svd(X[:2000], full_matrices=False)[2][:50].T
            forward = partial(GraphLayer(LapRLS(regularizer=regularizer(), rank=128)), y=y)
            seconds = []
            size = peak_bytes(partial(record_step, seconds, forward, X, targets))
            ratio = f"{seconds[1] / seconds[0]:.0%}"
            rows[f"{term}, {row_count} rows"] = [*seconds, ratio, size / 1e3 / row_count]
    print_table("LapRLS", ["Forward, s", "Backward, s", "Ratio", "Peak kB a row"], rows)


if __name__ == "__main__":
    compare_passes()
    compare_with_cvxpylayers()
    measure_many_rows()
