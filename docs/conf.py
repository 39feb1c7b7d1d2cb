"""Sphinx's settings. The pages are Markdown, and the reference comes from the docstrings."""

from typing import Any

import lapmcm

project, release = "lapmcm", lapmcm.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
templates_path = exclude_patterns = ["_templates"]
myst_heading_anchors = 3
autosummary_ignore_module_all = False
autodoc_typehints = "none"
napoleon_google_docstring, napoleon_use_ivar, napoleon_use_rtype = False, True, False


def is_skipped(app: Any, what: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """List the classes, functions and properties that are ours. Docstrings list the attributes."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    is_ours = str(getattr(function, "__module__", "")).startswith("lapmcm")
    return skip or not (is_ours and callable(function))


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", is_skipped)
