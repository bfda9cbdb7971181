"""Registered models. Import `optibox_mm.plugin` first."""

from optibox_mm.models.detectors.box_refiner import BoxRefiner
from optibox_mm.models.detectors.hf_grounder import HFGrounder
from optibox_mm.models.detectors.refined_detector import RefinedDetector
from optibox_mm.models.heads.refine_heads import EdgeRefineHead, OptiBoxHead, RefineHead

__all__ = ["BoxRefiner", "EdgeRefineHead", "HFGrounder", "OptiBoxHead", "RefineHead", "RefinedDetector"]
