"""Registered evaluators. Import `optibox_mm.plugin` first."""

from optibox_mm.evaluation.grounding_metric import GroundingMetric
from optibox_mm.evaluation.proposal_writer import ProposalWriter
from optibox_mm.evaluation.reconstruction_metric import ReconstructionMetric

__all__ = ["GroundingMetric", "ProposalWriter", "ReconstructionMetric"]
