"""What the migrations supply to the files of formats 1 and 2."""

import ast
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import lapmcm.saving
from lapmcm import load
from lapmcm.fitting import fit_of

FORMATS = Path(__file__).with_name("formats")


def test_migrations_import_only_the_record_types():
    paths = list(Path(lapmcm.saving.__file__).parent.glob("_migration*.py"))
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {node.name for node in nodes if isinstance(node, ast.alias)}
    assert {name for name in modules if name.startswith("lapmcm")} == {"lapmcm.saving._record"}


@pytest.mark.parametrize(
    ("name", "expected"), [("planted-graph", 44.26178950), ("planted-featureless", 17.39259441)]
)
def test_refits_of_version_2_have_no_node_kernel(name, expected):
    """``expected`` is the total influence that release 0.2.0 computes."""
    model = load(FORMATS / "2-e5ddf64" / f"{name}.lapmcm")
    assert np.nansum(np.abs(model.influence(model.X_fit_))) == pytest.approx(expected, abs=1e-6)
    labels = fit_of(model).labels
    y = np.full(labels.n_rows, np.nan)
    y[labels.rows] = labels.values[:, 0] if labels.codes is None else labels.codes
    refitted = clone(model).fit(model.X_fit_, y, adjacency=model.graph_)
    assert abs(np.nansum(np.abs(refitted.influence(model.X_fit_))) - expected) > 0.1


def test_output_config_of_version_2_is_kept(reloaded):
    selector = reloaded(load(FORMATS / "2-e5ddf64" / "output-config.lapmcm"))
    assert hasattr(selector.transform(np.eye(2)), "columns")


@pytest.mark.parametrize("directory", ["1-5ba5f02", "2-e5ddf64-from-5ba5f02"])
def test_calls_that_need_missing_labels_raise(directory, reloaded):
    classifier = reloaded(load(FORMATS / directory / "LapRLS.lapmcm"))
    regressor = load(FORMATS / directory / "LapRLSRegressor.lapmcm")
    X = classifier.X_fit_
    assert not hasattr(classifier, "overruled_")
    for call in (
        lambda: classifier.overruled_,
        lambda: classifier.novelty(X),
        classifier.label_quality,
        regressor.label_quality,
    ):
        with pytest.raises(ValueError, match="lacks the labels"):
            call()
    for call in (
        lambda: classifier.relabel(classifier.transduction_),
        lambda: classifier.influence(X),
        lambda: classifier.predict_set(X),
        lambda: regressor.predict_interval(X),
    ):
        with pytest.raises(ValueError, match="not kept"):
            call()
    unpickled = pickle.loads(pickle.dumps(classifier))
    assert_array_equal(unpickled.predict_proba(X), classifier.predict_proba(X))
