"""Refining whole files of boxes."""
