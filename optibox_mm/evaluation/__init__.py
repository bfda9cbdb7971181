"""Registered evaluators. Import `optibox_mm.plugin` first."""

from optibox_mm.evaluation.grounding_metric import GroundingMetric
from optibox_mm.evaluation.reconstruction_metric import ReconstructionMetric
from optibox_mm.evaluation.writers import BoxWriter, ProposalWriter

__all__ = ["BoxWriter", "GroundingMetric", "ProposalWriter", "ReconstructionMetric"]
