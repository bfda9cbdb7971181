"""The refiner networks as MMDetection heads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from optibox_mm.errors import InputError
from optibox_mm.formats.fields import checked_phrase
from optibox_mm.io.weight_folders import EXTRA_STATE_KEY, as_tensor, from_tensor
from optibox_mm.nn.modes import evaluating
from optibox_mm.refiner.folder import PRESETS, build_network, describe, fitted, load_network, settings_of
from optibox_mm.refiner.network import Texts


class RefineHead(nn.Module):
    """Adapts `InstanceData` to a `RefineNetwork`.

    Both methods take one (3, H, W) uint8 RGB tensor and one `InstanceData` an image. The instances hold ``bboxes``
    in that tensor's pixels, and may hold ``phrases`` and ``captions``. ``features`` is for a head with
    ``feature_channels``.

    Args:
        pretrained: A preset, a refiner folder or a Hub id, loaded at once. None starts a new network.
        train_steps: The steps taken in training; by default the ``steps`` setting.
        feature_cache: A folder for a frozen image encoder's features.
        full_precision: Predict in float32, even where bfloat16 is faster.
        settings: The network's settings.
    """

    kinds: ClassVar[tuple[str, ...]]
    """The networks that the head holds. A new one is of the first kind that has all the given settings."""

    def __init__(
        self,
        *,
        pretrained: str | None = None,
        train_steps: int | None = None,
        feature_cache: str | None = None,
        full_precision: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__()
        if pretrained is None:
            kind = next((kind for kind in self.kinds if settings.keys() <= settings_of(kind)), self.kinds[0])
            self.network = build_network(kind, settings)
        else:
            self.network = load_network(pretrained, **settings)
            if (kind := type(self.network).__name__) not in self.kinds:
                raise InputError(f"{pretrained!r} holds {kind}, unfit for {type(self).__name__}")
        self.network.feature_cache = None if feature_cache is None else Path(feature_cache)
        self.network.full_precision = full_precision
        self.train_steps, self.has_weights = train_steps, pretrained is not None
        self._given_settings, self._is_replaced = settings, False
        self._has_newer_preset = pretrained in PRESETS and PRESETS[pretrained].folder == "default"

    def init_weights(self) -> None:
        if not self.has_weights:
            self.network.init_weights()
        self.has_weights = True

    def loss(
        self, images: Sequence[Tensor], instances: Sequence[InstanceData], features: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The losses for moving ``bboxes`` onto ``target_bboxes``."""
        if self._is_replaced:
            # The optimiser holds the weights of the network that the config built.
            raise InputError(
                "the checkpoint's head is not the config's network, so it predicts but does not train. Start from a "
                'preset, or set `pretrained` to its own start, which for the presets of release 0.2 is "research"'
            )
        targets = [torch.as_tensor(found.target_bboxes) for found in instances]
        boxes, phrases, _ = _columns(instances)
        return self.network.loss(images, boxes, phrases, targets, self.train_steps, features)

    @torch.no_grad()
    def predict(
        self, images: Sequence[Tensor], instances: Sequence[InstanceData], features: Tensor | None = None
    ) -> list[InstanceData]:
        """Return copies with new ``bboxes``, the old ones as ``input_bboxes``, and ``quality`` if it is predicted."""
        if not self.has_weights:
            raise InputError("the refine head has no trained weights; load its checkpoint, or set `pretrained`")
        boxes, phrases, captions = _columns(instances)
        results = [found.new(**dict(found.items())) for found in instances]
        with evaluating(self):
            refined_by_image = self.network(images, boxes, phrases, features=features, captions=captions)
        for result, before, refined in zip(results, boxes, refined_by_image, strict=True):
            result.bboxes, result.input_bboxes = refined.boxes, before.to(refined.boxes)
            if refined.quality is not None:
                result.quality = refined.quality
        return results

    def get_extra_state(self) -> Tensor:
        """The network's description, so that `optibox pack` need not run the config text inside a checkpoint."""
        return as_tensor(describe(self.network))

    def set_extra_state(self, state: Tensor) -> None:
        """The config, not the checkpoint, decides the settings."""

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if (stored := state_dict.get(prefix + EXTRA_STATE_KEY)) is not None:
            self._take_earlier_network(from_tensor(stored))
            keys = [key for key in state_dict if key.startswith(f"{prefix}network.")]
            weights = {key.removeprefix(f"{prefix}network."): state_dict.pop(key) for key in keys}
            state_dict |= {f"{prefix}network.{key}": weight for key, weight in fitted(weights, self.network).items()}
        # mmengine only warns of weights that do not fit, and the head would then return random boxes.
        expected = self.state_dict(prefix=prefix)
        if any(key in state_dict for key in expected):
            for key, weight in self.network.state_dict(prefix=f"{prefix}network.").items():
                if key not in state_dict or state_dict[key].shape != weight.shape:
                    raise InputError(f"the checkpoint's refine head differs from the config's, first at {key}")
            self.has_weights = True
        else:
            state_dict.update(expected)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _take_earlier_network(self, stored: dict[str, Any]) -> None:
        """The preset that a checkpoint of an earlier release started from holds another network now."""
        kind, old = stored["network"], self.network
        settings = stored["settings"] | self._given_settings
        is_other_depth = settings.get("depth") != getattr(old.settings, "depth", settings.get("depth"))
        is_of_0_2_preset = self._has_newer_preset and "small_crops" not in stored["settings"]
        is_earlier = kind == "EdgeRefiner" or (kind == "Tightener" and (is_other_depth or is_of_0_2_preset))
        if kind in self.kinds and is_earlier:
            given = {name: value for name, value in self._given_settings.items() if name in settings_of(kind)}
            network = build_network(kind, stored["settings"] | given)
            if network.state_dict().keys() != old.state_dict().keys():
                self.network, self._is_replaced = network.to(old.device).train(self.training), True
                network.full_precision = old.full_precision
            elif type(old) is type(network):
                old.change(**vars(network.settings))


def _columns(instances: Sequence[InstanceData]) -> tuple[list[Tensor], Texts, Texts]:
    phrases, captions = (
        [[checked_phrase(text) for text in found.get(name, [None] * len(found))] for found in instances]
        for name in ("phrases", "captions")
    )
    return [torch.as_tensor(found.bboxes).detach() for found in instances], phrases, captions


@MODELS.register_module()
class EdgeRefineHead(RefineHead):
    """The default refiner, with the settings of `TightenerSettings`; or, given those of `SearchSettings`, a search."""

    kinds = ("Tightener", "Search", "EdgeRefiner")


@MODELS.register_module()
class SearchHead(RefineHead):
    """The search alone, for training one. Its settings are those of `SearchSettings`."""

    kinds = ("Search", "EdgeRefiner")


@MODELS.register_module()
class OptiBoxHead(RefineHead):
    """The thesis's refiner. Its settings are those of `OptiBoxSettings`."""

    kinds = ("OptiBox",)
