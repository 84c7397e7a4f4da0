"""Models beside the truth, for a paper: one camera, and one colour scale along each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import Collection, TriMesh
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, ScalarFormatter
from matplotlib.tri import Triangulation

from curvbench.core.arrays import Floats, Mask
from curvbench.manifolds.mesh import Mesh
from curvbench.plotting.arrows import Arrows
from curvbench.plotting.paper import PAGE_WIDTH, as_text
from curvbench.plotting.surface import LOST, Angles, Panel, SurfaceDrawing, usual_angles
from curvbench.plotting.visibility import camera, project

WIDEST_PANEL, BAR_WIDTH, HEADING, CAPTION = 1.6, 0.8, 0.15, 0.17  # inches
SHADOW = 0.3  # how much darker the surface is where it turns away from the eye
ARROWS_AN_INCH, LETTERS_AN_INCH = 9, 16


@dataclass(frozen=True, eq=False)
class Strip:
    """One quantity, as (frame, vertex[, xyz]) under each column's name."""

    name: str
    values: Mapping[str, Floats]
    frames: list[int]  # that are drawn
    is_error: bool = False
    known: Mask | None = None  # (frame, vertex): False where the truth is masked

    @cached_property
    def drawn(self) -> Panel:
        """The frames of all columns, one after another."""
        return Panel(self.name, np.concatenate([x[self.frames] for x in self.values.values()]))

    @cached_property
    def scale(self) -> Panel:
        """What sets the scale: the first column, which is the truth, or else the worst error."""
        values = self.drawn.values[: None if self.is_error else len(self.frames)]
        # The truth is NaN only where it is masked, and zero may lie far outside its range.
        return Panel(self.name, _finite(values) if self.is_error else values)

    @cached_property
    def colours(self) -> ScalarMappable:
        if not self.is_error:
            cmap, norm = self.scale.colours()
            return ScalarMappable(norm, cmap)
        reach = float(np.abs(self.scale.scale()).max()) or 1
        if self.scale.is_vector:
            return ScalarMappable(Normalize(0, reach), "Reds")
        return ScalarMappable(Normalize(-reach, reach), "RdBu_r")


@dataclass(frozen=True)
class PanelData:
    strip: Strip
    panel: Panel
    axes: Axes
    surface: Collection
    arrows: Arrows | None


class Comparison(SurfaceDrawing):
    dpi, moving_dpi = 400, 160

    def __init__(
        self,
        mesh: Mesh,
        strips: Sequence[Strip],
        titles: Sequence[str],
        angles: Angles | None = None,
    ) -> None:
        self.mesh, self.titles = mesh, titles
        self._view = camera(*(angles or usual_angles(mesh)))
        self._screen = project(mesh.vertices, self._view)
        # The points of a cloud are drawn from the back to the front, as faces are.
        self._order = slice(None) if len(mesh.faces) else np.argsort(-self._screen[:, 2])
        facing = abs(mesh.vertex_normals @ self._view[2, :3]) if len(mesh.faces) else np.ones(1)
        self._light = 1 - SHADOW * (1 - facing[:, None])
        columns = list(max(strips, key=lambda strip: len(strip.values)).values)
        self._width = min(WIDEST_PANEL, (PAGE_WIDTH - BAR_WIDTH) / len(columns))
        self.cells = []
        for strip, row in zip(strips, self._grid(strips, columns), strict=True):
            places = dict(zip(columns, row, strict=True))
            self.cells += [self._cell(strip, column, places[column]) for column in strip.values]
            self._bar(strip, row[-1])

    def show(self, frame: int) -> None:
        self.figure.supxlabel(as_text(self.titles[frame]), fontsize=7, color="#555")
        for cell in self.cells:
            values = cell.panel.coloured(frame)
            colours = cell.strip.colours.to_rgba(values)
            colours[~np.isfinite(values)] = LOST
            colours[:, :3] *= self._light
            cell.surface.set(facecolor=colours[self._order])
            if cell.arrows:
                cell.arrows.show(_finite(cell.panel.values[frame]))
            if cell.strip.is_error:  # On the worst model's scale, the best may look blank.
                known = True if cell.strip.known is None else cell.strip.known[frame]
                peak = np.abs(values).max(initial=0, where=known)
                caption = f"max {peak:.2g}" if np.isfinite(peak) else "diverged"
                cell.axes.set_xlabel(caption, fontsize=7, labelpad=1)

    def _grid(self, strips: Sequence[Strip], columns: Sequence[str]) -> np.ndarray:
        low, high = self._screen[:, :2].min(axis=0), self._screen[:, :2].max(axis=0)
        margin = 0.02 * (high - low).max() or 1
        (left, bottom), (right, top) = low - margin, high + margin
        headings = [as_text(name, int(LETTERS_AN_INCH * self._width)) for name in columns]
        height = len(strips) * (
            self._width * np.clip((top - bottom) / (right - left), 0.6, 1.5) + 0.05
        )
        height += HEADING * max(1 + heading.count("\n") for heading in headings)
        height += CAPTION * (1 + sum(strip.is_error for strip in strips))
        self.figure = Figure((self._width * len(columns) + BAR_WIDTH, height), layout="constrained")
        grid = self.figure.subplots(len(strips), len(columns), squeeze=False)
        for axes in grid.flat:
            axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xticks=[], yticks=[])
            axes.set_frame_on(False)
        for axes, heading in zip(grid[0], headings, strict=True):
            axes.set_title(heading)
        return grid

    def _cell(self, strip: Strip, column: str, axes: Axes) -> PanelData:
        panel, arrows = Panel(column, strip.values[column]), None
        if panel.is_vector and not strip.is_error:
            across = round(ARROWS_AN_INCH * self._width)
            arrows = Arrows(axes, self._view, self.mesh, _finite(strip.scale.scale()), across)
        return PanelData(strip, panel, axes, self._surface(axes), arrows)

    def _surface(self, axes: Axes) -> Collection:
        x, y, depth = self._screen[self._order].T
        if not len(faces := self.mesh.faces):
            size = min(6000 * self._width**2 / len(x), 30)
            return axes.scatter(x, y, size, linewidths=0, rasterized=True)
        by_depth = Triangulation(x, y, faces[np.argsort(-depth[faces].mean(axis=1))])
        return axes.add_collection(TriMesh(by_depth, rasterized=True), autolim=False)

    def _bar(self, strip: Strip, beside: Axes) -> None:
        """With a point at each end that some model passes."""
        shares = np.asarray(strip.colours.norm(strip.drawn.scale()))
        under, over = bool((shares < -0.01).any()), bool((shares > 1.01).any())
        numbers = ScalarFormatter(useOffset=False)
        numbers.set_powerlimits((-3, 5))
        bar = self.figure.colorbar(
            strip.colours,
            cax=beside.inset_axes((1.06, 0.05, 0.06 / self._width, 0.9)),
            extend=("neither", "min", "max", "both")[under + 2 * over],
            ticks=MaxNLocator(4, steps=[1, 2, 5, 10]),
            format=numbers,
        )
        bar.ax.yaxis.set_offset_position("left")
        name = f"|{strip.name}|" if strip.scale.is_vector else strip.name
        bar.set_label(as_text(name, int(12 * self._width)))


def _finite(values: Floats) -> Floats:
    return np.nan_to_num(values, posinf=0, neginf=0)
