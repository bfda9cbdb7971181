"""Frozen image features on disk."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from optibox_mm.files import written_whole
from optibox_mm.refiner.encoders import ImageEncoder


def cached_features(encoder: ImageEncoder, images: Sequence[Tensor], folder: Path) -> Tensor:
    """Return ``encoder(images)`` at half precision, computing only what ``folder`` lacks.

    An entry is named by a digest of the encoder's weights and settings and of the pixels, so none can be stale.
    """
    paths = [folder / _entry_name(encoder, image) for image in images]
    features = {path: feature for path in paths if (feature := _read(path)) is not None}
    missing = {path: image for path, image in zip(paths, images, strict=True) if path not in features}
    if missing:
        for path, feature in zip(missing, encoder(list(missing.values())).half().cpu(), strict=True):
            features[path] = feature.contiguous()
            with written_whole(path) as scratch:
                save_file({"features": features[path]}, scratch)
    return torch.stack([features[path].to(images[0].device).float() for path in paths])


def _entry_name(encoder: ImageEncoder, image: Tensor) -> str:
    digest = hashlib.sha256(encoder.fingerprint + f"{tuple(image.shape)} {image.dtype}".encode())
    digest.update(image.permute(1, 2, 0).contiguous().cpu().numpy().data)
    return f"{digest.hexdigest()}.safetensors"


def _read(path: Path) -> Tensor | None:
    try:
        return load_file(path)["features"]
    except (FileNotFoundError, SafetensorError):
        return None
