"""Folders of trained weights: ``config.json`` with a format version, and ``model.safetensors``."""

import json
from collections.abc import Callable, Container
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from optibox_mm.errors import InputError
from optibox_mm.io.text import read_json, reading
from optibox_mm.io.writing import check_output_folder, written_whole

Weights = dict[str, Tensor]
FORMAT_VERSION = 2
# From version 2, a matrix may be 8-bit integers, with a scale for each row under its name and this ending.
SCALE_ENDING = ":scale"
# Smaller matrices would save little, and rounding errors average out less in them.
SMALLEST_8_BIT = 256 * 256
CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
# Where torch keeps what a module's ``get_extra_state`` returns.
EXTRA_STATE_KEY = "_extra_state"


def description_of(network: str, settings: Any) -> dict[str, Any]:
    """The content of ``config.json``. Every setting is spelt out, so that later defaults cannot change a folder."""
    return {"format_version": FORMAT_VERSION, "network": network, "settings": asdict(settings)}


def save_folder(folder: Path, description: dict[str, Any], weights: dict[str, Tensor], *, bits: int = 32) -> None:
    """Write a new folder. With 16 ``bits`` the matrices are float16, and with 8 the large ones are integers."""
    check_output_folder(folder)
    stored = {}
    for name, weight in weights.items():
        if not weight.is_floating_point():
            stored[name] = weight
        elif bits == 8 and weight.ndim == 2 and weight.numel() >= SMALLEST_8_BIT:
            stored[name + SCALE_ENDING] = scale = weight.float().abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
            stored[name] = (weight / scale).round().to(torch.int8)
        else:
            stored[name] = weight.half() if bits < 32 and weight.ndim > 1 else weight
    stored = {name: weight.cpu().contiguous() for name, weight in stored.items()}
    if not all(torch.isfinite(weight).all() for weight in stored.values()):
        raise InputError("some weights are not finite, so this network would give no usable result")
    with written_whole(folder) as scratch:
        scratch.mkdir()
        description = description | {"format_version": FORMAT_VERSION}
        (scratch / CONFIG_FILE).write_text(json.dumps(description, indent=2) + "\n")
        (scratch / WEIGHTS_FILE).write_bytes(save(stored))


def read_description(folder: Path, networks: Container[str], layout: str) -> tuple[str, dict[str, Any]]:
    """Which of ``networks`` the folder holds, and its settings."""
    description = read_json(folder / CONFIG_FILE)
    with reading(folder / CONFIG_FILE, layout):
        if description["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"format version {description['format_version']!r} is unknown to this release, "
                f"which reads up to version {FORMAT_VERSION}; upgrade optibox_mm"
            )
        if description["network"] not in networks:
            raise ValueError(f"its network is {description['network']!r}")
        return description["network"], dict(description["settings"])


def load_into(network: nn.Module, folder: Path, convert: Callable[[Weights], Weights] = dict) -> None:
    try:
        network.load_state_dict(convert(_unscaled(load_file(folder / WEIGHTS_FILE))))
    except (FileNotFoundError, SafetensorError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"cannot load {folder / WEIGHTS_FILE}: {reason}") from error


def load_folder(folder: Path, networks: dict[str, Any], layout: str, **changes: Any) -> Any:
    """Build the one of ``networks`` that the folder holds, with ``changes`` to its settings."""
    kind, stored = read_description(folder, networks, layout)
    with reading(folder / CONFIG_FILE, layout):
        settings = networks[kind].settings_type(**stored | changes)
    load_into(network := networks[kind](settings), folder)
    return network


def _unscaled(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    scales = {name.removesuffix(SCALE_ENDING): stored.pop(name) for name in list(stored) if name.endswith(SCALE_ENDING)}
    return {name: weight * scales[name] if name in scales else weight for name, weight in stored.items()}


def as_tensor(value: Any) -> Tensor:
    """JSON as bytes in a tensor, which every checkpoint format can hold. `from_tensor` undoes it."""
    return torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)


def from_tensor(state: Tensor) -> Any:
    return json.loads(state.cpu().numpy().tobytes())
