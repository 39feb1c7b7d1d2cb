"""The code in the README, the docs and the examples runs."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest
from sklearn.datasets import load_sample_image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These take minutes in full, so their functions are tested at small sizes.
LONG_EXAMPLES = {"learn_features_and_edges.py", "train_encoder.py"}
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if path.name not in LONG_EXAMPLES]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
OUTPUT_BLOCK = re.compile(r"^```text\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.name)
def test_example(script, capsys, monkeypatch):
    # What is left of the photograph has 72 × 72 pixels, which still are many rows.
    corner = load_sample_image("china.jpg")[:157, :136]
    monkeypatch.setattr("sklearn.datasets.load_sample_image", lambda name: corner)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.encode("cp1252")


def test_features_and_edges_example(capsys):
    example = runpy.run_path(str(ROOT / "examples/learn_features_and_edges.py"))
    widths = example["learn_widths"](
        0, row_count=60, feature_count=6, label_count=50, max_iter=2, cv=2
    )
    assert widths.learnt["per feature"][:3].mean() > widths.learnt["per feature"][5]
    edges = example["learn_edges"](0, row_count=60, per_class=8, cv=2)
    assert edges.learnt["kind_weights"][2] < 0.2 * edges.learnt["kind_weights"][0]
    assert edges.scores["per kind"] > edges.scores["equal weights"]
    example["report_outcomes"]([widths] * 2, [edges] * 2)
    assert capsys.readouterr().out.encode("cp1252")
    assert Path("features_and_edges.png").exists()


def test_encoder_example(capsys):
    pytest.importorskip("torch")
    example = runpy.run_path(str(ROOT / "examples/train_encoder.py"))
    X, truth = example["load_half"](is_tuning=True)
    rows = (truth < 3).nonzero()[0][:45]
    outcome = example["compare_methods"](
        X[rows], truth[rows], seed=0, layer_step_count=6, softmax_step_count=30
    )
    assert outcome.losses[-1] < outcome.losses[0]
    assert min(outcome.accuracies.values()) > 0.7
    example["report_outcomes"]([outcome] * 2)
    assert capsys.readouterr().out.encode("cp1252")
    assert Path("encoder.png").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, capsys):
    text = page.read_text(encoding="utf-8")
    exec("\n".join(PYTHON_BLOCK.findall(text)), {"__name__": "__main__"})
    printed = capsys.readouterr().out
    assert all(shown in printed for shown in OUTPUT_BLOCK.findall(text))
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()
