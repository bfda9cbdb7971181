"""Refiner folders, and the presets and Hub ids that stand for them."""

import json
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from optibox_mm import __version__
from optibox_mm.errors import InputError
from optibox_mm.io.weight_folders import CONFIG_FILE, WEIGHTS_FILE, description_of, load_into, read_description
from optibox_mm.nn.frozen import weights_digest
from optibox_mm.nn.hub import download
from optibox_mm.refiner.network import MODEL_NAMES, RefineNetwork

SHIPPED = Path(__file__).resolve().parents[1] / "weights"


class Preset(NamedTuple):
    """A shipped folder, with changes to its settings."""

    folder: str
    changes: dict[str, Any]
    met_benchmarks: bool = False
    """It learnt from Flickr30k's training images, and from evaluation images of COCO and RefCOCO."""
    after_search: str | None = None
    """The preset that stands in for it behind the shipped search."""


PRESETS = {
    "fast": Preset("default", {"resolution": 64}),
    # The search's terms are research's too, and only that knows how the boxes of Flickr30k are drawn.
    "default": Preset("default", {}, after_search="research"),
    "precise": Preset("default", {"resolution": 160, "flip": True, "min_gain": -0.01}),
    "research": Preset("research", {}, met_benchmarks=True),
    "search": Preset("search", {}, met_benchmarks=True),
}
TIGHTENING_PRESETS = tuple(name for name in PRESETS if name != "search")
SHIPPED_SEARCH = True, "search"
# Each network's module. All but the first take seconds to import.
NETWORKS = {
    "Tightener": "default.network",
    "Search": "default.search.network",
    "OptiBox": "optibox",
    "EdgeRefiner": "earlier",
}


def describe(network: RefineNetwork) -> dict[str, Any]:
    return description_of(type(network).__name__, network.settings)


def identity(network: RefineNetwork) -> bytes:
    """A digest of all that the network's results depend on."""
    return weights_digest(network, json.dumps([__version__, describe(network), network.full_precision]))


def load_network(name: str | Path, **changes: Any) -> RefineNetwork:
    """Build the network of a preset, a folder or a Hub id, with ``changes`` to its settings."""
    if name in PRESETS:
        preset = PRESETS[str(name)]
        if preset.after_search and changes.get("search") in SHIPPED_SEARCH:
            preset = PRESETS[preset.after_search]
        folder, changes = SHIPPED / preset.folder, preset.changes | changes
    else:
        folder = _find_folder(name)
    kind, settings = read_description(folder, NETWORKS, "a refiner's config")
    network = build_network(kind, settings | changes)
    load_into(network, folder, lambda weights: fitted(weights, network))
    return network


def learnt_from_benchmarks(name: str | None, search: bool | str | None) -> bool:
    return search in SHIPPED_SEARCH or (name in PRESETS and PRESETS[name].met_benchmarks)


def settings_of(kind: str) -> set[str]:
    return {field.name for field in fields(_network_type(kind).settings_type)}


def build_network(kind: str, settings: dict[str, Any]) -> RefineNetwork:
    """An untrained network. The name of a model that it does not load is ignored."""
    known, network_type = settings_of(kind), _network_type(kind)
    if unknown := sorted(settings.keys() - known - set(MODEL_NAMES)):
        raise InputError(
            f"{unknown[0]!r} is not a setting of {kind}, which has {', '.join(sorted(known))}. "
            "CHANGELOG.md names what replaces each setting of an earlier release"
        )
    if settings.get("search") and kind == "OptiBox":
        raise InputError("an OptiBox refiner cannot follow a search")
    checked = network_type.settings_type(**{name: value for name, value in settings.items() if name in known})
    if not getattr(checked, "search", False):
        return network_type(checked)
    encoders = {name: folder for name in ("image_encoder", "phrase_encoder") if (folder := getattr(checked, name))}
    return network_type(checked, load_network("search" if checked.search is True else checked.search, **encoders))


def fitted(weights: dict[str, Tensor], network: RefineNetwork) -> dict[str, Tensor]:
    """Stored weights under today's names, less those of the parts that the network's settings leave out."""
    if type(network).__name__ == "EdgeRefiner":
        return import_module("optibox_mm.refiner.earlier").converted(weights, network)
    used = network.state_dict()
    return {key: weight for key, weight in weights.items() if key in used or not key.startswith("close_up.stages.2.")}


def _network_type(kind: str) -> Any:
    return getattr(import_module(f"optibox_mm.refiner.{NETWORKS[kind]}"), kind)


def _find_folder(name: str | Path) -> Path:
    path = Path(name).expanduser()
    if (path / CONFIG_FILE).is_file():
        return path
    if path.exists():
        raise InputError(f"{name} is not a refiner folder; `optibox pack` makes one from a checkpoint")
    unknown = f"{str(name)!r} is neither a preset ({', '.join(PRESETS)}), a folder nor a refiner on the Hub"
    # A mistyped local path must not be sent to the Hub, or fetch a stranger's weights.
    if isinstance(name, Path) or name.count("/") != 1 or path.parent.exists():
        raise InputError(unknown)
    try:
        return download(name, CONFIG_FILE, WEIGHTS_FILE)
    except (OSError, ValueError) as error:
        raise InputError(unknown) from error
