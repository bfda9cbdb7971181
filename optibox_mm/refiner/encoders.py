"""Frozen pretrained encoders for images and phrases."""

import hashlib
import json
import reprlib
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from optibox_mm import __version__
from optibox_mm.errors import InputError, Notice
from optibox_mm.pretrained import Frozen, load_pretrained, load_weights
from optibox_mm.refiner.resizing import squeezed

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)
MAX_PHRASE_TOKENS = 64
# Bounds the tokenizer's work on a huge phrase; far more than the tokens that are kept can spell.
MAX_PHRASE_CHARACTERS = 2000
REMEMBERED_PHRASES = 50_000
PHRASES_PER_PASS = 256


class Normalise(nn.Module):
    """Turn (N, 3, H, W) RGB from 0 to 255 into the range that ImageNet models expect."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std


class ImageEncoder(Frozen):
    """Encode whole images, each squeezed to a ``size`` square, into (B, C, h, w) maps.

    Args:
        name: A vision transformer or a timm convolutional network, by Hub id or folder.
        size: The side of the square in pixels.
        layers: For a transformer, the layers whose outputs are stacked, counted from 1; later layers are dropped.
            None takes the model's final output.
    """

    def __init__(self, name: str, *, size: int, layers: Sequence[int] | None = None) -> None:
        super().__init__(load_weights(transformers.AutoModel, name))
        self.size, self.layers = size, layers
        self.normalise = Normalise()
        config = self.model.config
        if layers:
            if not 1 <= min(layers) <= max(layers) <= config.num_hidden_layers:
                raise InputError(f"{name!r} has layers 1 to {config.num_hidden_layers}, not {list(layers)}")
            del self.model.encoder.layer[max(layers) :]
            self.channels = config.hidden_size * len(layers)
        elif hasattr(self.model, "timm_model"):
            self.channels = self.model.timm_model.feature_info[-1]["num_chs"]
        else:
            self.channels = config.hidden_size

    @cached_property
    def fingerprint(self) -> bytes:
        """A digest of everything but the pixels that the features depend on."""
        config = {key: value for key, value in self.model.config.to_dict().items() if key != "_name_or_path"}
        settings = json.dumps([__version__, self.size, self.layers, config], sort_keys=True, default=str)
        digest = hashlib.sha256(settings.encode())
        for weight in self.model.state_dict().values():
            digest.update(weight.cpu().contiguous().numpy().tobytes())
        return digest.digest()

    @torch.no_grad()
    def forward(self, images: Sequence[Tensor]) -> Tensor:
        squares = torch.stack([squeezed(image, self.size) for image in images])
        output = self.model(self.normalise(squares), output_hidden_states=bool(self.layers))
        if self.layers:
            # Layers differ widely in scale.
            states = [output.hidden_states[layer] for layer in self.layers]
            features = torch.cat([functional.layer_norm(state, state.shape[-1:]) for state in states], -1)
        else:
            features = output.last_hidden_state
        if features.ndim == 4:
            return features
        # Class and register tokens come before the patches.
        side = self.size // self.model.config.patch_size
        return features[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)


class PhraseEncoder(Frozen):
    """Encode each phrase as the unit-length mean of its token vectors, and None as zeros."""

    def __init__(self, name: str) -> None:
        super().__init__(load_weights(transformers.AutoModel, name))
        self.tokenizer = load_pretrained(transformers.AutoTokenizer, name)
        self.channels: int = self.model.config.hidden_size
        self._remembered: dict[str | None, Tensor] = {}

    def _apply(self, fn: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> Any:
        self._remembered = {}
        return super()._apply(fn, *args, **kwargs)

    @torch.no_grad()
    def forward(self, phrases: Sequence[str | None]) -> Tensor:
        if len(self._remembered) > REMEMBERED_PHRASES or not self._remembered:
            self._remembered = {None: torch.zeros(self.channels, device=self.model.device)}
        known = self._remembered
        # Sorted by length, the phrases of one pass need little padding.
        new = sorted(dict.fromkeys(phrase for phrase in phrases if phrase is not None and phrase not in known), key=len)
        for start in range(0, len(new), PHRASES_PER_PASS):
            batch = new[start : start + PHRASES_PER_PASS]
            known.update(zip(batch, self._encode(batch), strict=True))
        return torch.stack([known[phrase] for phrase in phrases])

    def _encode(self, phrases: list[str]) -> Tensor:
        texts = [phrase[:MAX_PHRASE_CHARACTERS] for phrase in phrases]
        tokens = self.tokenizer(texts, padding=True, truncation=True, max_length=MAX_PHRASE_TOKENS, return_tensors="pt")
        for phrase, encoding in zip(phrases, tokens.encodings, strict=True):
            if encoding.overflowing or len(phrase) > MAX_PHRASE_CHARACTERS:
                warnings.warn(f"the phrase {reprlib.repr(phrase)} is cut to {MAX_PHRASE_TOKENS} tokens", Notice, 1)
        tokens = tokens.to(self.model.device)
        # Remembered vectors must not depend on whether the first caller used mixed precision.
        with torch.autocast(self.model.device.type, enabled=False):
            states = self.model(**tokens).last_hidden_state
        return functional.normalize((states * tokens["attention_mask"][..., None]).sum(1), dim=-1)
