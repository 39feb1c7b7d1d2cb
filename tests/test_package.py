import configparser
import doctest
import importlib
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cases import targets_for

from lapmcm.estimators import GraphEstimator
from lapmcm.graph import GraphBuilder

ROOT = Path(__file__).parents[1]
PUBLIC_MODULES = "comparison datasets exceptions graph kernels model_selection plotting problems"
PUBLIC_MODULES = [*PUBLIC_MODULES.split(), "solvers", "torch"]
ENTRY = re.compile(r"^([\w*, ]+?)(?: : .*)?$", re.MULTILINE)


def test_a_fast_fit_loads_neither_cvxpy_nor_plotting(tmp_path):
    for name in ("solvers", "problems"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed by the user\\'s file')")
    script = """
import sys, lapmcm
for model in (lapmcm.LapRLS(), lapmcm.LapMCM(), lapmcm.LapSVM(solver="cd")):
    model.fit([[0], [1], [5], [6]], [0, -1, -1, 1]).predict([[2]])
print({"cvxpy", "matplotlib", "torch"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"set()", done.stderr


def test_every_subpackage_is_installed():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {
        ".".join(["lapmcm", *path.parent.relative_to(ROOT).parts]).replace(".lapmcm", "")
        for folder in ("lapmcm", "problems", "solvers")
        for path in (ROOT / folder).rglob("__init__.py")
    }
    assert set(setup["options"]["packages"].split()) == found


def test_a_copy_without_links_imports_its_own_folders(tmp_path):
    for name in ("lapmcm", "problems", "solvers"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=lambda *_: ["problems", "solvers"])
    (tmp_path / "lapmcm" / "solvers").write_text("../solvers")  # As in a clone; an sdist has none.
    script = "import lapmcm; print(lapmcm.problems.__file__, lapmcm.solvers.__file__, sep='\\n')"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    found = [Path(line).parent for line in done.stdout.decode().splitlines()]
    assert found == [tmp_path / "problems", tmp_path / "solvers"], done.stderr


def public_names():
    for suffix in ["", *(f".{name}" for name in PUBLIC_MODULES)]:
        module = importlib.import_module(f"lapmcm{suffix}")
        own = [n for n, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        for name in getattr(module, "__all__", own):
            if name[0] != "_" and callable(value := getattr(module, name)):
                yield name, value
                for member, method in inspect.getmembers(value) if inspect.isclass(value) else ():
                    function = getattr(method, "fget", getattr(method, "func", method))
                    is_ours = str(getattr(function, "__module__", "")).startswith("lapmcm")
                    if member[0] != "_" and callable(function) and is_ours:
                        yield f"{name}.{member}", function


def test_every_public_name_is_documented_with_its_parameters():
    faults = []
    for name, value in public_names():
        text = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)
        if not text:
            faults.append(name)
        elif "." not in name and not (inspect.isclass(value) and issubclass(value, Exception)):
            listed = set(re.findall(r"\w+", " ".join(ENTRY.findall(inspect.cleandoc(text)))))
            faults += [
                f"{name}({each})" for each in inspect.signature(value).parameters.keys() - listed
            ]
    assert not faults


def test_all_that_is_printed_fits_a_cp1252_console(model, blobs, capsys):
    X, y = blobs[0], targets_for(model, blobs[2])
    if "verbose" in model.get_params():
        model.set_params(verbose=2).fit(X, y)
    print(model, model.explain(X, y) if hasattr(model, "explain") else "")
    printed = capsys.readouterr().out
    assert printed.encode("cp1252", errors="replace").decode("cp1252") == printed


WITH_EXAMPLES = {name: value for name, value in public_names() if ">>>" in (value.__doc__ or "")}


def test_every_estimator_and_built_in_builder_has_an_example():
    main = (GraphEstimator, GraphBuilder)
    classes = {n for n, v in public_names() if inspect.isclass(v) and issubclass(v, main)}
    assert classes - WITH_EXAMPLES.keys() == {"GraphBuilder"}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_a_docstring_example_gives_what_it_shows(name):
    text = inspect.cleandoc(WITH_EXAMPLES[name].__doc__)
    example = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, name, None, 0)
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
