"""The base of the displays."""

from abc import ABC, abstractmethod
from typing import Any, Self


class Display(ABC):
    """Data for one picture."""

    def plot(self, ax: Any = None) -> Self:
        """Draw on the axes, or on new ones, and keep them as ``ax_`` and ``figure_``."""
        if ax is None:
            try:
                import matplotlib.pyplot as plt
            except ImportError as error:
                raise ImportError("Plots need matplotlib: pip install matplotlib") from error
            ax = plt.subplots(layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        return self

    @abstractmethod
    def _draw(self, ax: Any) -> None: ...
