import matplotlib
import numpy as np
import pandas as pd
import pytest
from cases import planted_documents
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC
from sklearn.utils import Bunch

from lapmcm import MCM, AutoClassifier, LapRLS, LapRLSRegressor, LapSVM, compare_learners
from lapmcm.graph import AdaptiveGraph, KNNGraph
from lapmcm.kernels import DenseGram, SpectralKernel
from lapmcm.model_selection import LabeledSearchCV
from lapmcm.plotting import LearningCurveDisplay

matplotlib.use("Agg")
X, TRUTH = make_moons(80, noise=0.2, random_state=0)
FEW = {"per_class": 4, "n_draws": 2, "random_state": 0}


class Spy(SVC):
    calls = []  # noqa: RUF012

    def fit(self, X, y):
        self.calls.append((X, y))
        return super().fit(X, y)


class Fickle(SVC):
    def fit(self, X, y):
        if X[0, 0] > 0.5:
            raise RuntimeError("no luck\nat all")
        return super().fit(X, y)


def scores_of(table, learner=None):
    return [[*each.scores.values()] for each in table.trials if learner in (None, each.learner)]


def shown(trial, truth=TRUTH):
    return np.where(np.isin(np.arange(len(truth)), trial.labeled), truth, -1)


@pytest.fixture(scope="module")
def table():
    learners = {"svm": SVC(), "ours": LapRLS(), "50%_a|b": Fickle(), "broken": SVC(C=-1)}
    return compare_learners(learners, X, TRUTH, per_class=[1, 4], n_draws=6, random_state=0)


@pytest.mark.parametrize(
    "learner",
    [
        LapRLS(),
        LapRLS(graph=AdaptiveGraph()),
        AutoClassifier(),
        make_pipeline(StandardScaler(), LapSVM()),
        LabeledSearchCV(LapRLS(), {"gamma_i": [1, 100]}, cv=2),
        SelfTrainingClassifier(LogisticRegression()),
    ],
    ids=lambda each: type(each).__name__,
)
def test_scores_are_those_of_a_loop_by_hand(learner):
    metrics = ["accuracy", "roc_auc", "neg_log_loss"]
    for trial in compare_learners([learner], X, TRUTH, scoring=metrics, **FEW).trials:
        model, hidden = clone(learner).fit(X, shown(trial)), shown(trial) == -1
        expected = {name: get_scorer(name)(model, X[hidden], TRUTH[hidden]) for name in metrics}
        assert trial.scores == pytest.approx(expected, abs=1e-4)


def test_all_see_the_same_draws_and_a_supervised_one_only_those():
    Spy.calls.clear()
    table = compare_learners({"spy": Spy(), "ours": LapRLS()}, X, TRUTH, **FEW)
    alone = compare_learners(LapRLS(), X, TRUTH, **FEW)
    spied, ours = table.trials[:2], table.trials[2:]
    for (rows, _), *trials in zip(Spy.calls, spied, ours, alone.trials, strict=True):
        assert all(np.array_equal(rows, X[trial.labeled]) for trial in trials)
        assert np.bincount(TRUTH[trials[0].labeled]).tolist() == [4, 4]
    assert not np.array_equal(spied[0].labeled, spied[1].labeled)


def test_fresh_rows_reach_no_fit():
    Spy.calls.clear()
    learners = {"spy": Spy(), "ours": make_pipeline(StandardScaler(), LapRLS())}
    table = compare_learners(learners, X, TRUTH, test_size=0.25, semi_supervised="spy", **FEW)
    for (rows, y), trial in zip(Spy.calls, table.trials[2:], strict=True):
        is_fresh = ~np.isin(X[:, 0], rows[:, 0])
        assert is_fresh.sum() == 20
        assert np.array_equal(y, shown(trial)[~is_fresh])
        expected = clone(learners["ours"]).fit(rows, y).score(X[is_fresh], TRUTH[is_fresh])
        assert trial.scores == {"accuracy": expected}


def test_a_published_test_set_can_stay_out_of_the_fit():
    (trial,) = compare_learners(
        LapRLS(), X, TRUTH, share=0.1, n_draws=1, scored=range(60, 80), fresh=True
    ).trials
    assert trial.scores["accuracy"] == LapRLS().fit(X[:60], shown(trial)[:60]).score(
        X[60:], TRUTH[60:]
    )


@pytest.mark.parametrize(
    "truth",
    [2 * TRUTH - 1, TRUTH + 0.0, TRUTH > 0, np.array(["a", "b"])[TRUTH], pd.Series(TRUTH).map(str)],
    ids=["signs", "floats", "booleans", "strings", "series"],
)
def test_any_spelling_of_the_classes(truth):
    learners = [LapRLS(unlabeled=0), SVC(), LabelSpreading(), MCM()]
    options = FEW | {"scoring": ["accuracy", "roc_auc"]}
    found = compare_learners(learners, pd.DataFrame(X, columns=["p", "q"]), truth, **options)
    np.testing.assert_allclose(
        scores_of(found), scores_of(compare_learners(learners, X, TRUTH, **options))
    )


def test_label_spreading_is_scored_on_its_transduction():
    trial = compare_learners(LabelSpreading("knn"), X, TRUTH, **FEW).trials[0]
    is_right = LabelSpreading("knn").fit(X, shown(trial)).transduction_ == TRUTH
    assert trial.scores["accuracy"] == is_right[shown(trial) == -1].mean()


def test_rows_without_a_truth_stay_unlabelled_and_unscored():
    y = np.where(np.arange(80) < 30, -1, TRUTH)
    trial = compare_learners(LapRLS(), X, y, **FEW).trials[0]
    is_right = LapRLS().fit(X, shown(trial)).transduction_ == TRUTH
    assert trial.labeled.min() >= 30
    assert trial.scores["accuracy"] == is_right[(shown(trial) == -1) & (y != -1)].mean()


def test_regression_and_several_targets():
    for truth in (np.round(9 * X[:, 0]).astype(int), X**2):
        table = compare_learners([LapRLSRegressor(), Ridge()], X, truth, share=0.25, n_draws=1)
        ours, ridge = table.trials
        y, hidden = np.full(truth.shape, np.nan), shown(ours) == -1
        y[~hidden] = truth[~hidden]
        models = LapRLSRegressor().fit(X, y), Ridge().fit(X[~hidden], y[~hidden])
        expected = [each.score(X[hidden], truth[hidden]) for each in models]
        assert [ours.scores["r2"], ridge.scores["r2"]] == pytest.approx(expected)


def test_published_draws_on_several_sets_with_a_graph():
    words, truth, W = planted_documents(60)
    draws, test = np.arange(18).reshape(2, 9), np.arange(40, 60)
    common = {"y": truth, "train": draws, "test": test, "edges": np.transpose(W.nonzero())}
    sets = {"both": Bunch(X=words, **common), "graph": Bunch(X=None, **common)}
    table = compare_learners(LapRLS(), sets, labeled="train", scored="test")
    for trial in table.trials:
        model = LapRLS().fit(sets[trial.data].X, shown(trial, truth), adjacency=W)
        assert np.array_equal(trial.labeled, draws[trial.draw])
        assert trial.scores["accuracy"] == np.mean((model.transduction_ == truth)[test])
    fresh = compare_learners(LapRLS(), None, truth, adjacency=W, labeled=draws[0], test_size=10)
    assert fresh.trials[0].scores["accuracy"] > 0.5


@pytest.mark.parametrize("test_size", [None, 0.25])
def test_precomputed_kernels(test_size):
    found, expected = (
        compare_learners([SVC(**each), MCM(**each)], rows, TRUTH, test_size=test_size, **FEW)
        for each, rows in [({"kernel": "precomputed"}, rbf_kernel(X, gamma=2)), ({"gamma": 2}, X)]
    )
    np.testing.assert_allclose(scores_of(found), scores_of(expected))


def test_a_peer_needs_only_its_transduction():
    class Spreading(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.transduction_ = LabelSpreading("knn").fit(X, y).transduction_
            return self

    learners = {"bare": Spreading(), "whole": LabelSpreading("knn")}
    table = compare_learners(learners, X, TRUTH, per_class=3, n_draws=1, semi_supervised="bare")
    bare, whole = table.trials
    assert (bare.note, bare.scores) == ("", whole.scores)


def test_graphs_kernels_and_factorisations_are_built_once(monkeypatch):
    calls = []

    def count(owner, name):
        def counted(self, *arguments, method=getattr(owner, name)):  # noqa: B008
            calls.append(name if name != "deformed_solver" or len(self) == len(X) else "")
            return method(self, *arguments)

        monkeypatch.setattr(owner, name, counted)

    count(KNNGraph, "build"), count(DenseGram, "deformed_solver")
    count(SpectralKernel, "_build_sum")
    auto = AutoClassifier(kernel=SpectralKernel(), graph=KNNGraph(), self_training=0)
    compare_learners([LapRLS(), LapSVM(), auto], X, TRUTH, per_class=[1, 3], n_draws=3)
    # The last scales the columns, and so has rows and a graph of its own.
    assert [*filter(None, calls)] == ["build", "deformed_solver", "_build_sum", "build"]


def test_means_errors_and_paired_differences(table):
    frame = table.to_frame().query("labels == 4").set_index("learner")
    by_draw = table.to_frame(by_draw=True).query("labels == 4")
    scores = by_draw.pivot(index="draw", columns="learner", values="accuracy")
    gains = scores["ours"] - scores["svm"]
    expected = [scores["ours"].mean(), scores["ours"].sem(), gains.mean(), gains.sem()]
    assert [*frame.loc["ours", ["mean", "se", "difference", "difference_se"]]] == pytest.approx(
        expected
    )
    assert table.summary(baseline="ours")[4].difference == pytest.approx(-gains.mean())
    assert 0 < frame.loc["ours", "time"] <= frame.loc["ours", "max_time"]


def test_a_failure_gets_a_row_and_loses_nothing_else(table):
    svm, _, fickle, broken = table.summary()[:4]
    assert (svm.n_draws, svm.note, broken.n_draws) == (6, "", 0)
    assert 0 < fickle.n_draws < 6
    assert fickle.note == f"{6 - fickle.n_draws} of 6 failed. RuntimeError: no luck"
    assert fickle.difference == 0
    (row,) = compare_learners(SVC(), X, TRUTH, scoring=["neg_log_loss", "f1"], **FEW).summary("f1")
    assert row.n_draws == 2


def test_the_renderings(table):
    ours = table.summary()[1]
    cell = f"{100 * ours.mean:.1f} ± {100 * ours.se:.1f}"
    assert f"| {cell} |" in table.to_markdown(percent=True)
    assert r"| per class | svm | ours | 50%_a\|b | broken |" in table.to_markdown()
    assert f"{ours.difference:+.2f} ± " in table.to_markdown(baseline="svm", digits=2)
    assert f"& {cell.replace('±', chr(36) + chr(92) + 'pm$')} &" in table.to_latex(percent=True)
    assert r"50\%\_a$|$b" in table.to_latex()
    assert all(
        "failed" in each and "no luck" in each for each in (repr(table), table._repr_html_())
    )
    assert repr(table).encode("cp1252")
    ax = LearningCurveDisplay.from_comparison(table).ax_
    assert ax.lines[1].get_xydata()[0].tolist() == [1, ours.mean]
    assert ax.collections[1].get_paths()[0].vertices[1, 1] == pytest.approx(ours.mean - ours.se)


def test_workers_change_nothing_and_progress_is_shown(capsys):
    learners = {"ours": LapRLS(), "svm": SVC()}
    spread = compare_learners(learners, X, TRUTH, n_jobs=2, verbose=1, **FEW)
    assert "4 of 4 fits: svm" in capsys.readouterr().out
    assert spread.trials == compare_learners(learners, X, TRUTH, **FEW).trials


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"share": 0.1}, "exactly one"),
        ({"per_class": 41}, "smallest class has 40"),
        ({"per_class": 40}, "No row is left"),
        ({"per_class": None, "labeled": [0, 80]}, "from 0 to 79"),
        ({"per_class": None, "labeled": "labeled_10"}, "a data set has"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"test_size": 80}, "Lower it"),
        ({"y": TRUTH[:50]}, "each of the 80 rows"),
        ({"y": None}, "Give X and y"),
        ({"learners": [SVC(), Ridge()]}, "only classifiers"),
        ({"learners": [LapRLS]}, "must be an estimator"),
        ({"learners": [Ridge()]}, "Use share="),
        ({"semi_supervised": ["other"]}, "the learners are"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_arguments_are_refused_before_any_fit(changes, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        compare_learners(**{"learners": [SVC()], "X": X, "y": TRUTH} | FEW | changes)
