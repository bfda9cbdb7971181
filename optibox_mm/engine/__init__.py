"""Registered hooks, and what the training and test tools share. Import `optibox_mm.plugin` first."""

from optibox_mm.engine.hooks import RefineStepsHook
from optibox_mm.engine.optimizer import MergedGroupsConstructor

__all__ = ["MergedGroupsConstructor", "RefineStepsHook"]
