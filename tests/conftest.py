import gc
import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest
from cases import every_model, short_name
from sklearn.base import clone
from sklearn.datasets import make_blobs
from threadpoolctl import threadpool_limits

from lapmcm import load, save


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The suite runs in two processes, whose thread pools would fight over the cores."""
    with threadpool_limits(1), pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")  # For subprocesses, and libraries that load later.
        yield


@pytest.fixture(autouse=True, scope="session")
def this_copy_in_subprocesses():
    """They run in other folders, and the package need not be installed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or each compiles it again.
        yield


@pytest.fixture
def two_refits(monkeypatch):
    """Calibrate on fewer folds, where a test only compares probabilities with each other."""
    monkeypatch.setattr("lapmcm.fitting._calibration.FOLD_COUNT", 2)


@pytest.fixture
def blobs():
    """Three separate clusters, their classes, and those classes with two thirds hidden."""
    X, truth = make_blobs(90, centers=[[0, 0], [6, 0], [0, 6]], cluster_std=0.8, random_state=0)
    return X, truth, np.where(np.arange(90) % 3 == 0, truth, -1)


@pytest.fixture
def binary_blobs():
    """Like ``blobs``, with two clusters, so that a classifier solves one column and not three."""
    X, truth = make_blobs(60, centers=[[0, 0], [6, 0]], cluster_std=0.8, random_state=0)
    return X, truth, np.where(np.arange(60) % 3 == 0, truth, -1)


@pytest.fixture(params=every_model(), ids=short_name)
def model(request):
    """Each kind of model in turn, unfitted."""
    return clone(request.param)


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(model):
        save(model, tmp_path / "model.lapmcm")
        return load(tmp_path / "model.lapmcm")

    return through_a_file


def pytest_collection():
    gc.disable()  # Collection allocates millions of objects, and nearly all of them stay alive.


def pytest_collection_finish():
    gc.freeze()  # The collector need not walk the imported libraries again and again.
    gc.enable()


def pytest_collection_modifyitems(items):
    """These back ends are installed only where they have wheels."""
    for name in ("ecos", "qoco"):
        if importlib.util.find_spec(name) is None:
            for item in items:
                if name in item.name.lower():
                    item.add_marker(pytest.mark.skip(reason=f"{name} is not installed"))
