"""Registered models. Import `optibox_mm.plugin` first."""

from optibox_mm.models.detectors.box_refiner import BoxRefiner
from optibox_mm.models.heads.refine_heads import EdgeRefineHead, OptiBoxHead, RefineHead

__all__ = ["BoxRefiner", "EdgeRefineHead", "OptiBoxHead", "RefineHead"]
