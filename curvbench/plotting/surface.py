"""Fields drawn side by side on a surface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.animation import PillowWriter
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from curvbench.core.arrays import Floats
from curvbench.manifolds.mesh import Mesh
from curvbench.plotting.arrows import Arrows
from curvbench.plotting.files import save_figure
from curvbench.plotting.visibility import project

Angles = tuple[float, float]  # the camera's elevation and azimuth, in degrees
FRAMES_PER_SECOND = 8
LOST = (0.4, 0.4, 0.4, 1.0)  # the colour of what is masked, or not finite
UNDER_ARROWS = ListedColormap(colormaps["YlGnBu"](np.linspace(0.05, 0.65, 256)))  # all light


@dataclass(frozen=True, eq=False)
class Panel:
    name: str
    values: Floats  # (frame, vertex[, xyz])
    scale_like: Floats | None = None  # values whose colours this panel shares

    @property
    def is_vector(self) -> bool:
        return self.values.ndim == 3

    def coloured(self, frame: int) -> Floats:
        """A scalar's values, or a vector's length."""
        return self._as_scalar(self.values[frame])

    def scale(self) -> Floats:
        """The same of every frame, from the values that set the colours and the arrows."""
        return self._as_scalar(self.values if self.scale_like is None else self.scale_like)

    def colours(self) -> tuple[str | Colormap, Normalize]:
        """Fixed over time. A field of both signs gets white at zero."""
        values = self.scale()
        values = values[~np.isnan(values)]  # which is masked
        low, high = (float(values.min()), float(values.max())) if values.size else (0, 0)
        if self.is_vector:
            return UNDER_ARROWS, Normalize(0, high or 1)
        if min(-low, high) > 0.01 * (high - low) or low == high:  # Round-off is no second sign.
            reach = max(abs(low), abs(high)) or 1
            return "RdBu_r", Normalize(-reach, reach)
        return "viridis", Normalize(low, high)

    def _as_scalar(self, values: Floats) -> Floats:
        return np.linalg.norm(values, axis=-1) if self.is_vector else values


def usual_angles(mesh: Mesh) -> Angles:
    return (35, -65) if np.ptp(mesh.vertices[:, 2]) else (90, -90)


class SurfaceDrawing(ABC):
    """A figure that can show any frame."""

    figure: Figure
    titles: Sequence[str]  # one for each frame
    dpi, moving_dpi = 130, 80

    @abstractmethod
    def show(self, frame: int) -> None: ...

    def save_picture(self, path: Path, frame: int) -> None:
        self.show(frame)
        save_figure(self.figure, path, self.dpi)

    def save_animation(self, path: Path) -> None:
        writer = PillowWriter(fps=FRAMES_PER_SECOND)
        with writer.saving(self.figure, path, dpi=self.moving_dpi):
            for frame in range(len(self.titles)):
                self.show(frame)
                writer.grab_frame()
                self.figure.set_layout_engine("none")  # Or the panels would jitter.


class SurfaceFigure(SurfaceDrawing):
    def __init__(
        self,
        mesh: Mesh,
        panels: Sequence[Panel],
        titles: Sequence[str],
        angles: Angles | None = None,
    ) -> None:
        self.angles = angles or usual_angles(mesh)
        self.mesh, self.panels, self.titles = mesh, panels, titles
        self.figure = Figure(figsize=(4.4 * len(panels) + 0.6, 4.6), layout="constrained")
        self._artists = [self._draw(panel, place) for place, panel in enumerate(panels, 1)]
        self.arrows = {
            panel: Arrows(artist.axes, artist.axes.get_proj(), mesh, np.nan_to_num(panel.scale()))
            for artist, panel in zip(self._artists, panels, strict=True)
            if panel.is_vector
        }

    def show(self, frame: int) -> None:
        self.figure.suptitle(self.titles[frame], parse_math=False)
        for artist, panel in zip(self._artists, self.panels, strict=True):
            values = panel.coloured(frame)
            artist.set_array(
                values[self.mesh.faces].mean(axis=1) if len(self.mesh.faces) else values
            )
        for panel, arrows in self.arrows.items():
            arrows.show(np.nan_to_num(panel.values[frame]))

    def _draw(self, panel: Panel, place: int) -> Poly3DCollection:
        vertices, (cmap, norm) = self.mesh.vertices, panel.colours()
        axes = self.figure.add_subplot(1, len(self.panels), place, projection="3d")
        if len(self.mesh.faces):
            # Faint edges show the shape, where shading would falsify the colours.
            width = min(12 / np.sqrt(len(self.mesh.faces)), 0.5)
            ink = "#0003" if panel.is_vector else "#0005"
            artist = Poly3DCollection(vertices[self.mesh.faces], edgecolor=ink, linewidth=width)
            axes.add_collection3d(artist)
        else:
            artist = axes.scatter(*vertices.T, c=panel.coloured(0), depthshade=False)
        artist.set(cmap=colormaps.get_cmap(cmap).with_extremes(bad=LOST), norm=norm)
        low, high = vertices.min(axis=0), vertices.max(axis=0)
        margin = 1e-3 * (high - low).max()
        axes.set(
            **{
                f"{x}lim": (a - margin, b + margin)
                for x, a, b in zip("xyz", low, high, strict=True)
            }
        )
        is_flat = low[2] == high[2]
        axes.set_box_aspect(high - low + 2 * margin)
        axes.view_init(*self.angles)
        axes.set_proj_type("ortho" if is_flat else "persp")
        if not is_flat:  # A round shape leaves its box's corners empty, so it can be larger.
            reach = abs(project(vertices, axes.get_proj())[:, :2]).max()
            axes.set_box_aspect(high - low + 2 * margin, zoom=0.9 * axes.viewLim.x1 / reach)
        axes.set_axis_off()
        bar = self.figure.colorbar(artist, ax=axes, location="bottom", shrink=0.7, pad=0)
        bar.set_label(f"|{panel.name}|" if panel.is_vector else panel.name, parse_math=False)
        return artist
