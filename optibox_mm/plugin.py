"""Importing this module makes MMDetection work on today's libraries and registers everything with it."""

from optibox_mm import compat

compat.apply()

from optibox_mm import datasets, engine, evaluation, models  # noqa: E402

__all__ = ["datasets", "engine", "evaluation", "models"]
