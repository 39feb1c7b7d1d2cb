"""The path that docs/architecture.md gives for a search is the one that the code takes."""

import re
import sys
from pathlib import Path

from sklearn.datasets import make_moons

from lapmcm import LapRLS
from lapmcm.model_selection import LabeledSearchCV, hide_labels
from lapmcm.problems import HuberEdges
from lapmcm.solvers._costs import CostModel, Method

ROOT = Path(__file__).parents[1]


def test_a_search_first_calls_the_listed_functions_in_the_listed_order(monkeypatch):
    # On so few rows, a batch would otherwise not pay.
    monkeypatch.setattr(CostModel, "select_method", lambda *_, **__: Method.BATCHED)
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    steps = re.findall(r"^\| \d+ \| `(\w+)` \| `([\w/.]+)` \|", page, re.MULTILINE)
    X, truth = make_moons(60, noise=0.1, random_state=0)
    y = hide_labels(truth, per_class=6, random_state=0)
    search = LabeledSearchCV(LapRLS(regularizer=HuberEdges(), gamma_a=0.01), {"gamma_i": [1, 10]})
    first_calls = {}

    def record_call(frame, event, _):
        if event == "call":
            first_calls.setdefault(frame.f_code)

    sys.setprofile(record_call)
    try:
        search.fit(X, y)
    finally:
        sys.setprofile(None)
    called = [
        (name, path)
        for code in first_calls
        for name, path in steps
        if code.co_name == name and Path(code.co_filename).resolve() == (ROOT / path).resolve()
    ]
    assert len(steps) == 18
    assert called == steps
