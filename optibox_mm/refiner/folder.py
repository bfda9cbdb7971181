"""Refiner folders, and the presets and Hub ids that stand for them."""

from pathlib import Path
from typing import Any

import huggingface_hub

from optibox_mm.errors import InputError
from optibox_mm.refiner.edge.network import EdgeRefiner
from optibox_mm.refiner.network import RefineNetwork
from optibox_mm.refiner.optibox import OptiBox
from optibox_mm.stored import CONFIG_FILE, WEIGHTS_FILE, description_of, load_folder

PRESETS = Path(__file__).resolve().parents[1] / "weights"
NETWORKS: dict[str, type[RefineNetwork]] = {"EdgeRefiner": EdgeRefiner, "OptiBox": OptiBox}


def describe(network: RefineNetwork) -> dict[str, Any]:
    kind = next(name for name, network_type in NETWORKS.items() if isinstance(network, network_type))
    return description_of(kind, network.settings)


def load_network(name: str | Path, **changes: Any) -> RefineNetwork:
    """Build the network of a preset, a folder or a Hub id, with ``changes`` to its settings."""
    return load_folder(_find_folder(name), NETWORKS, "a refiner's config", **changes)


def _find_folder(name: str | Path) -> Path:
    presets = sorted(path.parent.name for path in PRESETS.glob(f"*/{CONFIG_FILE}"))
    if name in presets:
        return PRESETS / name
    path = Path(name).expanduser()
    if (path / CONFIG_FILE).is_file():
        return path
    if path.exists():
        raise InputError(f"{name} is not a refiner folder; `optibox pack` makes one from a checkpoint")
    unknown = f"{str(name)!r} is neither a preset ({', '.join(presets)}), a folder nor a refiner on the Hub"
    # A mistyped local path must not be sent to the Hub, or fetch a stranger's weights.
    if isinstance(name, Path) or name.count("/") != 1 or path.parent.exists():
        raise InputError(unknown)
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=[CONFIG_FILE, WEIGHTS_FILE]))
    except (OSError, ValueError) as error:
        raise InputError(unknown) from error
