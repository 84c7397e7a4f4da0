"""The manual as a site: `make docs`. Its pages are the Markdown that is read in the repository."""

import re
import shutil
from pathlib import Path

project = html_title = "curvbench"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**"]
exclude_patterns = [".*", "curvbench", "demo", "results", "runs", "site", "tests"]
myst_heading_anchors = 4
smartquotes = False  # It would turn the dashes of --flags into one.

html_theme = "furo"
html_show_copyright = False
html_copy_source = False
html_static_path = html_css_files = ["site.css"]


def toctree(pages: list[str], *options: str) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", *options, "", *pages, "```", ""])


def add_navigation(app, page: str, source: list[str]) -> None:
    """From the README's tables, so that the pages are listed in one place."""
    if page == root_doc:
        manual = re.search(r"(?s)\n## Manual\n(.*?)\n## ", source[0])[1]
        for group in manual.split("\n### ")[1:]:
            rows = re.findall(r"(?m)^\| \[(.+?)\]\((.+?)\.md\)", group)
            caption = group.partition("\n")[0]
            source[0] += toctree([f"{x} <{path}>" for x, path in rows], f":caption: {caption}")
    elif page.endswith("/README"):
        source[0] += toctree(["*"], ":glob:")


def add_index(app, error: Exception | None) -> None:
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app) -> None:
    app.connect("source-read", add_navigation)
    app.connect("build-finished", add_index)
