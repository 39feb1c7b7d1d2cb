"""The graph that labels and further views guide."""

from lapmcm.graph.multiview._builder import MultiViewGraph
