"""mmengine's checkpoints hold its log history, which torch's safe loader refuses unless it is on an allow-list."""

from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader
from mmengine.runner.checkpoint import load_from_local

HISTORY_STATISTICS = ("min", "max", "mean", "current")


def apply() -> None:
    if hasattr(torch.serialization, "get_unsafe_globals_in_checkpoint"):
        torch.serialization.add_safe_globals(_allowed())
    CheckpointLoader.register_scheme(prefixes="", loader=_load_without_code, force=True)


def _allowed() -> list[Any]:
    rebuild_array, rebuild_scalar = np.empty(0).__reduce__()[0], np.float64(0).__reduce__()[0]
    number_types = {type(np.dtype(code)) for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]}
    return [
        HistoryBuffer,
        (_history_statistic, "builtins.getattr"),
        np.ndarray,
        np.dtype,
        *number_types,
        # Checkpoints name these as the NumPy that wrote them did: core before 2.0, _core since.
        *((rebuild_array, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
        *((rebuild_scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    ]


def _history_statistic(owner: object, name: str) -> Any:
    """Stands in for ``getattr``, which would let a file reach any object, in the one use that checkpoints have."""
    if owner is not HistoryBuffer or name not in HISTORY_STATISTICS:
        raise ValueError(f"refusing a checkpoint that reads the attribute {name!r}")
    return getattr(HistoryBuffer, name)


def _load_without_code(filename: str, map_location: Any) -> Any:
    checkpoint = load_from_local(filename, map_location)
    if isinstance(checkpoint, dict) and isinstance(checkpoint.get("meta"), dict):
        # Runner.resume would run this text as Python, only to compare GPU counts that mmengine no longer records.
        checkpoint["meta"].pop("config", None)
    return checkpoint
