"""Install a wheel or a git URL into a new environment, and follow the README and the tutorial."""

import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
#: What the README does not touch: the compiled loops, the reference, and the package's files.
FURTHER = """
import importlib.resources, lapmcm
for solver in ("cd", "cvxpy"):
    lapmcm.save(lapmcm.LapMCM(solver=solver).fit(X[:100], truth[:100] % 2), "model.lapmcm")
    assert lapmcm.load("model.lapmcm").result_.status == "optimal"
assert importlib.resources.files("lapmcm").joinpath("py.typed").is_file()
assert "site-packages" in lapmcm.solvers.__file__
"""


def blocks(page: str, language: str) -> list[str]:
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def check(requirement: str, folder: Path) -> None:
    venv.create(folder / "environment", with_pip=True)
    python = folder / "environment" / "bin" / "python"
    install = [
        python,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        "--no-compile",
    ]
    for name in ("solvers", "problems"):
        (folder / f"{name}.py").write_text(f"raise SystemExit('{name}.py shadowed the package')")
    # The README must do without the "plot" extra.
    for needed, page, further in [
        (requirement, "README.md", FURTHER),
        ("matplotlib", "docs/tutorial.md", ""),
    ]:
        subprocess.run([*install, needed], check=True)
        (folder / "page.py").write_text("".join([*blocks(page, "python"), further]), "utf-8")
        printed = subprocess.check_output(
            [python, "-X", "utf8", "page.py"], cwd=folder, encoding="utf-8"
        )
        if missing := [each for each in blocks(page, "text") if each not in printed]:
            sys.exit(f"{page} printed {printed!r}, and shows {missing[0]!r}.")
        print(f"{requirement} runs {page}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(sys.argv[1], Path(scratch))
