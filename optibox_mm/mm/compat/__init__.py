"""What MMDetection 3.3 needs on today's libraries, one file per cause. Each fix acts only where its cause is."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec

from optibox_mm.errors import MissingExtraError

# In this order: the first two must act before mmdet.models is imported.
CAUSES = (
    "mmcv_ops",
    "transformers_5",
    "fairscale",
    "checkpoints",
    "array_inputs",
    "current_visualizer",
    "merged_views",
    "noun_phrases",
    "onedl_grounding_dino",
    "spawned_workers",
    "ssd",
)


@cache
def apply() -> None:
    """Apply every fix, once. Call it before importing ``mmdet.models`` or ``mmdet.apis``."""
    if missing := [name for name in ("mmengine", "mmcv", "mmdet") if find_spec(name) is None]:
        raise MissingExtraError(f'this needs {", ".join(missing)}: in the optibox_mm folder, run pip install ".[mm]"')
    for cause in CAUSES:
        import_module(f"{__name__}.{cause}").apply()
