"""Checkpoints of refine heads that users saved with earlier releases."""

import json

import pytest
import torch
from made_data import ROOT
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from safetensors.torch import load_file
from torch.testing import assert_close

from optibox_mm import InputError, Refiner
from optibox_mm.io.weight_folders import as_tensor
from optibox_mm.refiner.folder import describe

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize("name", ["edge_v1", "edge_v2"])
@pytest.mark.parametrize("preset", ["default", None])
def test_a_checkpoint_gives_its_boxes_whatever_its_config_builds_now(name, preset):
    description = json.loads((STORED / name / "config.json").read_text())
    encoders = {name: str(STORED / name) for name in ("image_encoder", "phrase_encoder")}
    weights = {f"network.{key}": weight for key, weight in load_file(STORED / name / "model.safetensors").items()}
    settings = {"pretrained": preset} if preset else description["settings"]
    head = MODELS.build(dict(settings | encoders, type="EdgeRefineHead"))
    head.load_state_dict({**weights, "_extra_state": as_tensor(description)})
    image, boxes = torch.randint(256, (3, 90, 120), dtype=torch.uint8), [[10, 20, 70, 80], [60, 5, 118, 40]]
    expected = Refiner.from_pretrained(STORED / name, device="cpu", **encoders)
    assert_close(tuple(Refiner(head.network)(image, boxes)), tuple(expected(image, boxes)), atol=0, rtol=0)
    if preset:
        with pytest.raises(InputError, match="does not train"):
            head.loss([image], [InstanceData(bboxes=torch.tensor(boxes), target_bboxes=torch.tensor(boxes))])


@pytest.mark.parametrize("own", [dict(min_gain=-1), dict(depth=3)])
@pytest.mark.parametrize(("preset", "changes"), [("default", {}), ("fast", dict(resolution=96, steps=1))])
def test_a_checkpoint_of_the_presets_of_release_0_2_opens_whole(preset, changes, own):
    old = MODELS.build(dict(type="EdgeRefineHead", pretrained="research", **own, **changes))
    old.network.close_up.stages[2][-1].mlp.fc2.bias.data.normal_()
    description = describe(old.network)
    del description["settings"]["small_crops"], description["settings"]["robust"]
    head = MODELS.build(dict(type="EdgeRefineHead", pretrained=preset, **own))
    head.load_state_dict(old.state_dict() | {"_extra_state": as_tensor(description)})
    image, boxes = torch.randint(256, (3, 90, 120), dtype=torch.uint8), [[10, 20, 70, 80], [60, 5, 90, 40]]
    assert_close(*(tuple(Refiner(each.network)(image, boxes)) for each in (head, old)), atol=0, rtol=0)


def test_training_changes_no_setting_so_the_weights_can_be_averaged(tightener_folder):
    head = MODELS.build(dict(type="EdgeRefineHead", pretrained=tightener_folder))
    # With the options of RTMDet's and YOLOX's EMAHook.
    average = MODELS.build(dict(type="ExpMomentumEMA", model=head, momentum=0.0002, update_buffers=True))
    before, boxes = describe(head.network), torch.tensor([[10.0, 20, 70, 80]])
    for _ in range(2):
        head.loss([torch.zeros(3, 90, 120, dtype=torch.uint8)], [InstanceData(bboxes=boxes, target_bboxes=boxes + 2)])
        average.update_parameters(head)
    assert describe(head.network) == before
    assert_close(average.module.state_dict(), head.state_dict())
