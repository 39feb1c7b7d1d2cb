"""Pictures of fitted models, over rows with two coordinates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from lapmcm._inputs import extremes
from lapmcm._utils import Floats, Mask
from lapmcm.graph import Graph
from lapmcm.plotting._display import Display


@dataclass(eq=False)
class _RowsDisplay(Display):
    positions: Floats
    values: Floats
    labeled: Mask
    classes: Any

    @staticmethod
    def _read(model: Any, positions: Any) -> tuple[Floats, Floats, Mask, Any]:
        check_is_fitted(model)
        if model.transduction_.ndim > 1:
            raise ValueError("A picture shows one target or label. Fit a model on a column of y.")
        positions = check_array(positions)
        if positions.shape != (len(model.transduction_), 2):
            raise ValueError(
                f"Got shape {positions.shape}. Pass two coordinates for each of the "
                f"{len(model.transduction_)} training rows."
            )
        classes = model.classes_ if is_classifier(model) else None
        return positions, _numbers(model.transduction_, classes), model.labeled_, classes

    def _colours(self) -> dict[str, Any]:
        if self.classes is None:
            return {"cmap": "viridis", "vmin": self.values.min(), "vmax": self.values.max()}
        count = len(self.classes)
        palette, size = ("tab10", 10) if count <= 10 else ("turbo", count)
        return {"cmap": palette, "vmin": -0.5, "vmax": size - 0.5}

    def _draw_rows(self, ax: Any) -> None:
        small = ax.scatter(*self.positions.T, c=self.values, s=9, zorder=2, **self._colours())
        large = {"s": 80, "edgecolors": "black", "linewidths": 1.5, "zorder": 3} | self._colours()
        ax.scatter(*self.positions[self.labeled].T, c=self.values[self.labeled], **large)
        if self.classes is None:
            ax.figure.colorbar(small, ax=ax, label="prediction")
        else:
            names = self.classes[np.unique(self.values)]
            ax.legend(small.legend_elements(num=None)[0], names, loc="upper right")


@dataclass(eq=False)
class GraphDisplay(_RowsDisplay):
    """The graph over the rows, coloured by prediction. Labelled rows are large and ringed.

    Parameters
    ----------
    positions : ndarray of shape (n, 2)
    values : ndarray of shape (n,)
        The number of each row's class, or its predicted value.
    labeled : ndarray of shape (n,)
    classes : ndarray or None
    graph : Graph
    """

    graph: Graph

    @classmethod
    def from_estimator(cls, model: Any, positions: Any, *, ax: Any = None) -> Self:
        """Draw a fitted model's graph, at its X or at any two-dimensional embedding of it."""
        return cls(*cls._read(model, positions), model.graph_).plot(ax)

    def _draw(self, ax: Any) -> None:
        from matplotlib.collections import LineCollection

        lower, higher, weights = self.graph.edges()
        ends = np.stack([self.positions[lower], self.positions[higher]], axis=1)
        widths = 0.2 + 0.8 * weights / weights.max(initial=1e-300)
        ax.add_collection(LineCollection(list(ends), colors="0.6", linewidths=widths, zorder=1))
        self._draw_rows(ax)


@dataclass(eq=False)
class DecisionRegionDisplay(_RowsDisplay):
    """What a model predicts across the plane, under its training rows.

    Parameters
    ----------
    positions, values, labeled, classes
        As in :class:`GraphDisplay`.
    grid : tuple of three ndarrays
        The two coordinates of a mesh, and the values on it.
    """

    grid: tuple[Floats, Floats, Floats]

    @classmethod
    def from_estimator(cls, model: Any, X: Any, *, resolution: int = 250, ax: Any = None) -> Self:
        """Draw a model that was fitted on X, which has two features."""
        positions, values, labeled, classes = cls._read(model, X)
        (least, greatest), border = extremes(positions), 0.1 * np.ptp(positions, axis=0)
        axes = np.linspace(least - border, greatest + border, resolution)
        first, second = np.meshgrid(*axes.T)
        mesh = np.c_[first.ravel(), second.ravel()]
        if hasattr(X, "columns"):
            mesh = type(X)(dict(zip(X.columns, mesh.T, strict=True)))
        predicted = _numbers(model.predict(mesh), classes).reshape(first.shape)
        return cls(positions, values, labeled, classes, (first, second, predicted)).plot(ax)

    def _draw(self, ax: Any) -> None:
        first, second, predicted = self.grid
        extent = (first.min(), first.max(), second.min(), second.max())
        layout = {"extent": extent, "origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        ax.imshow(predicted, alpha=0.25, **layout, **self._colours())
        self._draw_rows(ax)


def _numbers(predictions: Any, classes: Any) -> Floats:
    return predictions if classes is None else np.searchsorted(classes, predictions)
