"""Pictures of models, of experiments and of solvers, in the manner of scikit-learn's displays.

Each display keeps its data, draws with ``plot(ax)``, and leaves ``ax_`` and ``figure_``.
They need matplotlib, which the "plot" extra installs.
"""

from lapmcm.plotting._experiments import LearningCurveDisplay, RegularizationPathDisplay
from lapmcm.plotting._models import DecisionRegionDisplay, GraphDisplay
from lapmcm.plotting._solvers import ConvergenceDisplay, PerformanceProfileDisplay

__all__ = [
    "ConvergenceDisplay",
    "DecisionRegionDisplay",
    "GraphDisplay",
    "LearningCurveDisplay",
    "PerformanceProfileDisplay",
    "RegularizationPathDisplay",
]
