"""Terms that are sums of a scalar function, beside the README's dead zone in the same work.

The solvers were tuned on the design sets, with the named terms. The held-out sets and the
generator's second seed were first timed for these tables.
"""

import warnings
from functools import cache, partial
from itertools import product

import cvxpy as cp
import numpy as np
import torch
from harness import best_times, print_table, report
from sklearn.base import clone
from speed_many import grid
from speed_own_regularizer import DeadZone, digit1, learner
from speed_single import COLUMNS, beside_cvxpy
from term_generator import SEEDS, SPELLING_COUNT, ScalarTerm, generate_recipes, spell_log_cosh
from tune_gallery import EXAMPLE, GRID

from lapmcm import LapRLS, LapSVM, compare_learners, regularization_path
from lapmcm.datasets import load
from lapmcm.model_selection import LabeledSearchCV, hide_labels
from lapmcm.torch import GraphLayer


def apply_power(d):
    return cp.abs(d) ** 1.5


def apply_log_cosh(d):
    return spell_log_cosh(10 * d, 0) / 10


NAMED_TERMS = {
    "max(0.3·abs(d), abs(d) − 0.1)": lambda d: cp.maximum(0.3 * cp.abs(d), cp.abs(d) - 0.1),
    "max(abs(d), 5d²)": lambda d: cp.maximum(cp.abs(d), 5 * d**2),
    "abs(d)^1.5": apply_power,
    "log cosh": apply_log_cosh,
}
#: The last set of each half keeps its six or ten classes. The others have two.
DATA_SETS = {
    "design": ["sslbook_digit1", "sslbook_text", "sslbook_coil"],
    "held out": ["sslbook_usps", "pcmac", "uspst"],
}
ROW_COUNTS = (300, 1500)
LABEL_COUNT = 100
TERM_COUNT = 6
WEIGHTS = {"gamma_a": 1e-4, "gamma_i": 10.0}


@cache
def load_rows(name, row_count=1500, is_binary=False):
    """Return X, y with some labels, and the true classes."""
    data = load(name)
    rows = np.random.default_rng(0).permutation(len(data.y))[:row_count]
    truth = data.y[rows] % 2 if is_binary else data.y[rows]
    y = hide_labels(truth, per_class=LABEL_COUNT // (truth.max() + 1), random_state=0)
    return data.X[rows], y, truth


def run_fit(model, X, y, truth):
    assert clone(model).fit(X, y).result_.status == "optimal"


def run_search(model, X, y, truth):
    assert LabeledSearchCV(model, grid(**WEIGHTS)).fit(X, y).result_.status == "optimal"


def run_path(model, X, y, truth):
    regularization_path(model, X, y, "gamma_i", grid(**WEIGHTS)["gamma_i"])


def run_comparison(model, X, y, truth):
    compare_learners([model], X, truth, share=np.mean(y >= 0), n_draws=3, random_state=0)


def run_calibration(model, X, y, truth):
    clone(model).fit(X, y).predict_proba(X[:10])


def run_layer(model, X, y, truth):
    features = torch.tensor(X.toarray() if hasattr(X, "toarray") else X, requires_grad=True)
    GraphLayer(model)(features.double(), y).square().mean().backward()


INTERFACES = {
    "fit": run_fit,
    "search": run_search,
    "path": run_path,
    "compare_learners": run_comparison,
    "first predict_proba": run_calibration,
    "layer": run_layer,
}


def time_runs(run, models, data):
    """Return the seconds of each model, from one run."""
    return best_times({name: partial(run, model, *data) for name, model in models.items()}, 1)


def warm_up():
    """Load numba's kernels and the libraries, which no cell should pay for."""
    warnings.simplefilter("ignore")
    model = LapRLS(regularizer=ScalarTerm(NAMED_TERMS["log cosh"]), solver="splitting", **WEIGHTS)
    for run in (run_search, run_path, run_layer):
        run(model, *load_rows("sslbook_digit1", ROW_COUNTS[0]))


def compare_searches():
    """A 25 × 5 search of each named term on 1500 rows in two classes, over the dead zone's."""
    warm_up()
    names = [*DATA_SETS["design"][:2], *DATA_SETS["held out"][::2]]
    terms = {"dead zone": DeadZone()} | {key: ScalarTerm(f) for key, f in NAMED_TERMS.items()}
    models = {key: LapRLS(regularizer=term) for key, term in terms.items()}
    columns = [time_runs(run_search, models, load_rows(name, is_binary=True)) for name in names]
    ratios = {key: [column[key] / column["dead zone"] for column in columns] for key in NAMED_TERMS}
    rows = {"dead zone, s": [column["dead zone"] for column in columns]}
    rows |= {key: [f"{ratio:.1f}×" for ratio in values] for key, values in ratios.items()}
    print_table("Search", [name.removeprefix("sslbook_") for name in names], rows)
    report("Worst search over the dead zone's", np.max(list(ratios.values())), at_most=2)


def compare_class_counts():
    """One fit of the first named term at the default weights, in all classes and in two."""
    warm_up()
    model = LapRLS(regularizer=ScalarTerm(next(iter(NAMED_TERMS.values()))))
    rows = {}
    for name in ("sslbook_coil", "uspst"):
        jobs = {key: partial(run_fit, model, *load_rows(name, is_binary=key)) for key in (0, 1)}
        many, two = best_times(jobs, 2).values()
        label = f"{name.removeprefix('sslbook_')}, {load_rows(name)[2].max() + 1} classes"
        rows[label] = [many, two, f"{many / two:.1f}×"]
    print_table("One fit", ["All classes, s", "Two classes, s", "Ratio"], rows, digits=2)


def compare_with_cvxpy():
    """One fit of LapMCM on 1500 rows of Digit1, beside CVXPY at its best."""
    terms = {name: ScalarTerm(NAMED_TERMS[name]) for name in ("log cosh", "abs(d)^1.5")}
    rows = {name: beside_cvxpy(learner(term), *digit1()) for name, term in terms.items()}
    print_table("Term", COLUMNS, rows, digits=2)


def time_gallery():
    """The gallery's slowest searches on coil, in six classes, with the grids of tune_gallery."""
    warm_up()
    X, y, _ = load_rows("sslbook_coil")
    rows = {}
    for name in ("p-Laplacian", "Lipschitz", "capped L1", "total generalised variation"):
        model, own_grid = EXAMPLE["GALLERY"][name]
        search = LabeledSearchCV(model, GRID | own_grid, cv=3)
        rows[name] = list(best_times({name: partial(search.fit, X, y)}, 1).values())
        print(name, rows[name], flush=True)
    print_table("Search on coil", ["Seconds"], rows)


def measure_matrix():
    """Each generated term in each interface, over the dead zone in the same cell.

    A term's six cells are a seeded sample, without replacement, of losses × data sets × sizes.
    """
    warm_up()
    ratios = {name: {half: [] for half in SEEDS} for name in INTERFACES}
    for half, seed in SEEDS.items():
        generator = np.random.default_rng(seed)
        settings = list(product((LapRLS, LapSVM), DATA_SETS[half], ROW_COUNTS))
        for recipe in generate_recipes(seed, TERM_COUNT):
            indices = generator.permutation(len(settings))
            for index, (interface, run) in zip(indices, INTERFACES.items(), strict=False):
                learner_class, name, row_count = settings[index]
                terms = DeadZone(), recipe.create_term(generator.integers(SPELLING_COUNT))
                models = {k: learner_class(regularizer=t, **WEIGHTS) for k, t in enumerate(terms)}
                unit, seconds = time_runs(run, models, load_rows(name, row_count)).values()
                ratios[interface][half].append(seconds / unit)
                cell = f"{recipe.name}, {interface}, {learner_class.__name__}, {name}, {row_count}"
                print(f"{cell}: {seconds:.2f} s over {unit:.2f} s", flush=True)
    rows = {
        interface: [f"{f(values):.1f}×" for values in halves.values() for f in (np.median, max)]
        for interface, halves in ratios.items()
    }
    columns = [f"{half}, {statistic}" for half in SEEDS for statistic in ("median", "worst")]
    print_table("Time over the dead zone's", columns, rows)


if __name__ == "__main__":
    compare_searches()
    compare_class_counts()
    compare_with_cvxpy()
    time_gallery()
    measure_matrix()
