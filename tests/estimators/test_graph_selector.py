import numpy as np
import pytest
from cases import peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, sparse, stats
from sklearn.feature_selection import f_classif

from lapmcm import GraphSelector, LapMCMSelector
from lapmcm._inputs import read_class_targets
from lapmcm.estimators.selection._forward import order_features
from lapmcm.estimators.selection._relevance import Relevance, estimate_class_relevance
from lapmcm.estimators.selection._reliability import Reliability, estimate_reliability
from lapmcm.model_selection import hide_labels


def clusters(n_classes=2, n_rows=200, n_features=200):
    """The first 20 features each tell the classes apart a little."""
    random, truth = np.random.default_rng(0), np.arange(n_rows) % n_classes
    X = random.normal(size=(n_rows, n_features))
    X[:, :20] += 1.5 * (truth[:, None] == np.arange(20) % n_classes)
    return X, truth


def documents():
    """Twenty common words follow the topic, and the others are rare."""
    random, truth = np.random.default_rng(0), np.arange(300) % 2
    chances = np.full((300, 2000), 0.01)
    chances[:, :20] = np.where(truth[:, None] == np.arange(20) % 2, 0.6, 0.05)
    return 1.0 * (random.random(chances.shape) < chances), truth


@pytest.mark.parametrize("n_classes", [2, 4])
def test_unlabelled_rows_find_what_few_labels_miss(n_classes):
    X, truth = clusters(n_classes, n_rows=100 * n_classes)
    y = hide_labels(truth, per_class=3, random_state=0)
    by_anova = np.argsort(-f_classif(X[y >= 0], y[y >= 0])[0])[:20]
    found = GraphSelector(n_features=20).fit(X, y).get_support()[:20].sum()
    assert found >= 17 > 12 >= np.sum(by_anova < 20)


@pytest.mark.parametrize("y", [None, [-1] * 200, [None] * 200])
def test_no_labels_leave_the_clusters(y):
    model = GraphSelector(n_features=10).fit(clusters()[0], y)
    assert model.get_support()[:20].sum() == 10
    assert np.isnan(model.trust_)


def test_labels_beat_clusters_that_they_do_not_follow():
    X, truth = clusters(n_features=40)
    y = np.where(np.arange(200) < 100, X[:, 30] > 0, -1)
    assert GraphSelector(n_features=1).fit(X, y).ranking_[30] == 1
    noise = np.where(y < 0, -1, np.arange(200) // 2 % 2)
    trusts = [GraphSelector().fit(X, each).trust_ for each in (noise, np.where(y < 0, -1, truth))]
    assert trusts[0] < 0.15 < 0.5 < trusts[1]


def test_the_one_column_of_a_rare_class_comes_first():
    for seed in range(3):
        random, truth = np.random.default_rng(seed), 1 * (np.arange(150) < 8)
        X = random.normal(size=(150, 20)) + 8 * np.outer(truth, np.arange(20) == 7)
        y = hide_labels(truth, per_class=3, random_state=seed)
        assert GraphSelector(n_features=1).fit(X, y).ranking_[7] == 1


@pytest.mark.parametrize("seed", range(8))
def test_six_labels_find_all_planted_features(seed):
    truth = np.arange(200) % 2
    X = np.random.default_rng(seed).normal(size=(200, 300))
    X[:, :20] += 1.5 * truth[:, None]
    y = hide_labels(truth, per_class=3, random_state=seed)
    assert GraphSelector(n_features=20).fit(X, y).get_support()[:20].sum() == 20


def test_scores_follow_anova_with_few_rows_and_many_features():
    """Ten of 2000 features follow the classes, and 1000 follow three unrelated factors."""
    random = np.random.default_rng(0)
    truth = np.arange(60) % 2
    X = random.normal(size=(60, 2000))
    X[:, :10] += 2.5 * truth[:, None]
    X[:, 1000:] += random.normal(size=(60, 3)) @ random.normal(size=(3, 1000))
    y = hide_labels(truth, per_class=10, random_state=0)
    f_statistics = f_classif(X[y >= 0], y[y >= 0])[0]
    model = GraphSelector(n_features=10).fit(X, y)
    assert model.trust_ == pytest.approx(0.5 * 60 / 2000)  # The skill is 0.5, so its odds are 1.
    assert stats.spearmanr(model.scores_, f_statistics).statistic > 0.99


def test_given_graph_is_trusted_whatever_the_number_of_features():
    X, truth = clusters(n_rows=40, n_features=1000)
    adjacency = sparse.csr_array((truth[:, None] == truth) - np.eye(40))
    y = hide_labels(truth, per_class=3, random_state=0)
    model = GraphSelector(n_features=5).fit(X, y, adjacency=adjacency)
    assert model.trust_ == pytest.approx(7 / 8)  # All six held-out labels are correct.
    assert model.get_support()[:20].sum() == 5


def test_smaller_selection_is_a_prefix_of_a_larger_one():
    X, truth = clusters(n_rows=60, n_features=40)
    y = hide_labels(truth, per_class=3, random_state=0)
    small, large = (GraphSelector(n_features=count).fit(X, y) for count in (5, 30))
    assert_array_equal(small.get_support(), large.ranking_ <= 5)


def test_relevance_without_prior_or_pseudo_labels_gives_the_f_statistic(monkeypatch):
    monkeypatch.setattr("lapmcm.estimators.selection._relevance.PRIOR_SUM_OF_SQUARES", 0)
    X, truth = clusters(n_classes=3, n_rows=30, n_features=25)
    labels = read_class_targets(np.where(np.arange(30) < 20, truth, -1), 30, None, "auto", None)
    reliability = Reliability(skill=0.5, null_probability=0.5, row_weight=0.0)
    relevance = estimate_class_relevance(X, labels, np.eye(3)[truth], reliability)
    scores = np.square(relevance.correlations).sum(axis=1)
    assert_allclose(scores * (20 - 3) / (1 - (3 - 1) * scores), f_classif(X[:20], truth[:20])[0])
    assert_allclose(relevance.unexplained_shares, 1 - scores)
    assert relevance.sample_size == pytest.approx(20)


def test_reliability_of_eight_correct_labels_in_ten():
    labels = read_class_targets(np.arange(10) % 2, 10, None, "auto", None)
    held_out = labels.values * np.where(np.arange(10) < 8, 1, -1)[:, None]
    mean_likelihood = 2 * integrate.quad(lambda p: p**8 * (1 - p) ** 2, 0.5, 1)[0]
    expected = (7 / 12, 0.5**10 / (0.5**10 + mean_likelihood), 0.1 * 7 / 5)
    assert estimate_reliability(held_out, labels, 0.1) == pytest.approx(expected)


def test_each_of_several_labels_gets_its_feature():
    X = np.random.default_rng(0).normal(size=(80, 12))
    y = np.c_[X[:, 3] > 0, X[:, 8] > 0, np.zeros(80)]
    y[30:, 0] = np.nan
    y[60:] = np.nan
    assert GraphSelector(n_features=2).fit(X, y).get_support(indices=True).tolist() == [3, 8]


def test_copies_and_constants_come_last():
    X, truth = clusters(n_features=20)
    ranking = (
        GraphSelector(n_features=43).fit(np.c_[np.full((200, 3), 0.1), X, -2 * X], truth).ranking_
    )
    assert (np.minimum(ranking[3:23], ranking[23:]) <= 20).all()
    assert ranking[:3].min() == 41


def test_forward_selection_matches_refitted_ridge_regressions(monkeypatch):
    monkeypatch.setattr("lapmcm.estimators.selection._forward.NOISE_GAIN_FACTOR", 0)
    monkeypatch.setattr("lapmcm.estimators.selection._forward.MIN_RIDGE", 0.1)
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 12))
    targets = random.normal(size=(300, 2))
    weights = random.random(300)
    A, B = (np.sqrt(weights)[:, None] * (M - np.average(M, 0, weights)) for M in (X, targets))
    A, B = (M / np.linalg.norm(M, axis=0) for M in (A, B))

    def compute_explained_variance(columns):
        S = A[:, columns]
        return np.vdot(S.T @ B, np.linalg.solve(S.T @ S + 0.1 * np.eye(len(columns)), S.T @ B))

    expected = []
    for _ in range(6):
        candidates = {*range(12)} - {*expected}
        expected.append(max(candidates, key=lambda j: compute_explained_variance([*expected, j])))
    relevance = Relevance(A.T @ B, np.ones(12), 300)
    assert order_features(X, weights, relevance, 6)[:6].tolist() == expected


def test_text_gives_common_words_in_any_units_or_format():
    X, truth = documents()
    y, scales = hide_labels(truth, per_class=5, random_state=0), X.std(axis=0).clip(min=0.01)
    model = GraphSelector(n_features=20).fit(sparse.csr_array(X), y)
    assert model.get_support()[:20].sum() >= 18
    standardised = GraphSelector(n_features=20).fit((X - X.mean(axis=0)) / scales, y)
    assert_array_equal(standardised.get_support(), model.get_support())
    assert_allclose(standardised.scores_, model.scores_, atol=1e-6)


@pytest.mark.filterwarnings("ignore::lapmcm.exceptions.SaturationWarning")
def test_rare_words_do_not_win_in_the_sparse_model():
    X, truth = documents()
    X, y = X / X.std(axis=0).clip(min=0.01), hide_labels(truth, per_class=5, random_state=0)
    model = LapMCMSelector(n_features=10).fit(sparse.csr_array(X), y)
    plain = LapMCMSelector(alpha=model.alpha_).fit(X, y)
    assert model.get_support()[:20].sum() >= 3 > np.sum(plain.ranking_[:20] <= 10)
    margins = (2 * y - 1) * (X @ model.coef_ + model.intercept_)
    assert_allclose(margins[y >= 0], model.result_.margins[:, 0], atol=1e-9)


def test_sparse_rows_stay_sparse():
    X = sparse.random_array((200, 40_000), density=1e-3, random_state=0)
    assert peak_bytes(GraphSelector(n_features=5).fit, X, np.arange(200) % 2) < 200 * 40_000 * 4


@pytest.mark.parametrize(
    ("count", "y", "cause"),
    [
        (201, None, "X has 200 feature"),
        (0, None, "at least 1"),
        (5, [0, -1] * 100, "only one class"),
    ],
)
def test_bad_input_is_named(count, y, cause):
    with pytest.raises(ValueError, match=cause):
        GraphSelector(n_features=count).fit(clusters()[0], y)
