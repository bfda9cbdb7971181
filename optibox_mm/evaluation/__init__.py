"""The registered metric. Import `optibox_mm.plugin` first."""

from optibox_mm.evaluation.grounding_metric import GroundingMetric

__all__ = ["GroundingMetric"]
