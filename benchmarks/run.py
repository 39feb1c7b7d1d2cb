"""Measure the figures of the manual, and write their tables into its pages.

A page asks for a table by a comment that names a function of this folder:

    <!-- table: speed_many.searches -->
    <!-- end -->

Give such names to run only those. All of them take about two hours on two cores.
"""

import re
import subprocess
import sys
from pathlib import Path
from time import perf_counter

FOLDER = Path(__file__).parent
PAGES = [FOLDER.parent / "docs" / name for name in ("results.md", "published.md")]
PLACE = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def measured(name: str) -> str | None:
    """Return the tables that a function prints in a process of its own, or None if it fails."""
    code, lines = f"import {name.partition('.')[0]}; {name}()", []
    command = [sys.executable, "-u", "-W", "ignore", "-c", code]
    with subprocess.Popen(command, cwd=FOLDER, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    tables = re.findall(r"(?:^\|.*\n)+", "".join(lines), re.MULTILINE)
    return None if process.returncode else "\n".join(tables)


def write(page: Path, name: str, tables: str) -> None:
    def filled(place: re.Match[str]) -> str:
        return f"{place[1]}\n{tables}\n{place[3]}" if place[2] == name else place[0]

    page.write_text(PLACE.sub(filled, page.read_text("utf-8")), "utf-8")


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")
    pages = {found[1]: page for page in PAGES for found in PLACE.findall(page.read_text("utf-8"))}
    if unknown := set(sys.argv[1:]) - pages.keys():
        sys.exit(f"No page has the tables {sorted(unknown)}. Choose from {list(pages)}.")
    names, failed = sys.argv[1:] or list(pages), []
    for number, name in enumerate(names, 1):
        print(f"== {name}, {number} of {len(names)}", flush=True)
        started = perf_counter()
        if tables := measured(name):
            write(pages[name], name, tables)
        else:
            failed.append(name)
        print(f"== {name} took {perf_counter() - started:.0f} s", flush=True)
    if failed:
        sys.exit(f"These failed, and keep their earlier tables: {', '.join(failed)}")


if __name__ == "__main__":
    main()
