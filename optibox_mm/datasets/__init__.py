"""Registered data sets, transforms and box noises. Import `optibox_mm.plugin` first."""

from optibox_mm.datasets import augmentation, inputs, noise, phrase_datasets

__all__ = ["augmentation", "inputs", "noise", "phrase_datasets"]
