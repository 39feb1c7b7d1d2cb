"""Work that cannot fit is refused before it allocates, with a remedy that can be followed."""

import tracemalloc

import networkx as nx
import numpy as np
import psutil
import pytest

from lapmcm import MCM, TFMCM, LaplacianEigenmapClassifier, LapMCM, LapRLS
from lapmcm._utils import _memory
from lapmcm.graph import Graph, KNNGraph, RadiusGraph
from lapmcm.problems import Laplacian, TrendFilter

X = np.random.default_rng(0).normal(size=(4000, 3))
Y = np.where(np.arange(4000) < 2000, X[:, 0] > 0, -1)
STAR, LIMIT = Graph(nx.star_graph(3999)), 60_000_000


@pytest.mark.parametrize(
    ("work", "remedy"),
    [
        (lambda: RadiusGraph(9).build(X), "Lower the radius"),
        (lambda: KNNGraph(2000).build(X), "Lower n_neighbors"),
        (lambda: STAR.laplacian(power=2), "hub"),
        (lambda: LapRLS(regularizer=Laplacian(2)).fit(None, Y, adjacency=STAR), "hub"),
        (lambda: LapRLS(regularizer=Laplacian(3)).fit(None, Y, adjacency=STAR), "hub"),
        (lambda: TFMCM(regularizer=TrendFilter(2)).fit(None, Y, adjacency=STAR), "hub"),
        (lambda: LaplacianEigenmapClassifier(n_components=900).fit(X, Y), "Lower n_components"),
        (lambda: LapMCM(solver="newton").fit(None, Y, adjacency=STAR), "solver='cg'"),
        (lambda: LapRLS(solver="scs", gamma=50).fit(X[:900], Y[:900]), "CVXPY.*rank=128"),
        (lambda: LapRLS().fit(X, Y), "rank=128"),
        (lambda: LapRLS(gamma=1.0).fit(X, Y), "rank=128"),
        (lambda: MCM().fit(X, Y), r"free\. Use fewer rows\.$"),
    ],
)
def test_it_is_refused_in_time(work, remedy, monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: LIMIT)
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=remedy):
            work()
        assert tracemalloc.get_traced_memory()[1] < LIMIT
    finally:
        tracemalloc.stop()


def test_a_precomputed_kernel_is_offered_no_rank(monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 10**7)
    with pytest.raises(MemoryError, match=r"free\. Use fewer rows\.$"):
        LapRLS(kernel="precomputed").fit(np.eye(900), Y[:900])


def test_what_only_seems_large_is_not_refused(monkeypatch):
    cliques = Graph(np.kron(np.eye(20), np.ones((100, 100))))
    monkeypatch.setattr(_memory, "available_bytes", lambda: LIMIT)
    assert cliques.laplacian(power=2).nnz == 200_000
    assert RadiusGraph(0.2).build(X).n_edges > 0


@pytest.mark.parametrize(
    ("line", "folder", "files"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        ("0::/unseen", "", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:cpu,memory:/job",
            "memory/job",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_cgroup_leaves_its_limit_less_what_is_in_use(line, folder, files, tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (group := tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (group / files[0]).write_text("9000\n")
    (group / files[1]).write_text("5000\n")
    active_key = files[2].replace("inactive", "active")
    (group / "memory.stat").write_text(f"anon 3000\nshmem 800\n{files[2]} 700\n{active_key} 500\n")
    (tmp_path / "cgroup").write_text(f"9:pids:/other\n{line}\n")
    monkeypatch.setattr(_memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(_memory, "_MEMBERSHIP", tmp_path / "cgroup")
    assert _memory.available_bytes() == 5200


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="this system has no such limit")
def test_the_limit_on_the_address_space_counts():
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 2 * 10**8, before[1]))
    try:
        assert _memory.available_bytes() == pytest.approx(2e8, rel=0.1)
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)
