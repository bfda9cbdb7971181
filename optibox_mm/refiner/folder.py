"""Refiner folders: ``config.json`` with a format version, and ``model.safetensors``."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from optibox_mm.errors import InputError
from optibox_mm.files import written_whole
from optibox_mm.formats.jsontext import read_json, reading
from optibox_mm.refiner.edge.network import EdgeRefiner
from optibox_mm.refiner.network import RefineNetwork
from optibox_mm.refiner.optibox import OptiBox

FORMAT_VERSION = 1
CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
PRESETS = Path(__file__).resolve().parents[1] / "weights"
NETWORKS: dict[str, type[RefineNetwork]] = {"EdgeRefiner": EdgeRefiner, "OptiBox": OptiBox}


def describe(network: RefineNetwork) -> dict[str, Any]:
    """The content of ``config.json``. Every setting is spelt out, so that later defaults cannot change a folder."""
    kind = next(name for name, network_type in NETWORKS.items() if isinstance(network, network_type))
    return {"format_version": FORMAT_VERSION, "network": kind, "settings": asdict(network.settings)}


def save_folder(folder: Path, description: dict[str, Any], weights: dict[str, Tensor], *, half: bool = False) -> None:
    """Write a new folder. ``half`` stores the weight matrices as float16, which halves its size."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; choose a new folder")
    stored = {
        name: (weight.half() if half and weight.ndim > 1 else weight).cpu().contiguous()
        for name, weight in weights.items()
    }
    if not all(torch.isfinite(weight).all() for weight in stored.values()):
        raise InputError("some weights are not finite, so this refiner would return no usable boxes")
    with written_whole(folder) as scratch:
        scratch.mkdir()
        (scratch / CONFIG_FILE).write_text(json.dumps(description, indent=2) + "\n")
        (scratch / WEIGHTS_FILE).write_bytes(save(stored))


def load_network(name: str | Path, **changes: Any) -> RefineNetwork:
    """Build the network of a preset, a folder or a Hub id, with ``changes`` to its settings."""
    folder = _find_folder(name)
    description = read_json(folder / CONFIG_FILE)
    with reading(folder / CONFIG_FILE, "a refiner's config"):
        if description["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"format version {description['format_version']!r} is unknown to this release, "
                f"which reads version {FORMAT_VERSION}; upgrade optibox_mm"
            )
        network_type = NETWORKS[description["network"]]
        settings = network_type.settings_type(**{**description["settings"], **changes})
    network = network_type(settings)
    try:
        network.load_state_dict(load_file(folder / WEIGHTS_FILE))
    except (FileNotFoundError, SafetensorError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"cannot load {folder / WEIGHTS_FILE}: {reason}") from error
    return network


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
