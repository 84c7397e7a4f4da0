"""The look of a figure for a paper, at the size at which it is printed."""

from contextlib import AbstractContextManager
from textwrap import fill

from matplotlib import style

from curvbench.core.text import printable

COLUMN_WIDTH, PAGE_WIDTH = 3.25, 6.75  # inches
LONGEST_LABEL = 70
STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.5,
    "axes.axisbelow": True,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    **{f"{axis}tick.minor.width": 0.4 for axis in "xy"},
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}


def paper_style() -> AbstractContextManager[None]:
    """Whatever the user's own settings of Matplotlib."""
    return style.context(["default", STYLE])


def as_text(name: str, width: int = LONGEST_LABEL) -> str:
    """A user's words, in lines of this width, with nothing in them read as mathematics."""
    half = LONGEST_LABEL // 2
    short = name if len(name) <= LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"
    return fill(printable(short), width, break_on_hyphens=False).replace("$", r"\$")
