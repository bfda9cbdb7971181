"""Checkpoints and an LSTM folder as the first release with grounders wrote them. Never write these files again."""

import json

import numpy as np
import pytest
import torch
from made_data import ROOT, scene
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from safetensors.torch import load_file

STORED = ROOT / "tests/stored"
CASES = json.loads((STORED / "grounders/expected.json").read_text())


def built(config):
    language = dict(type="LSTMLanguageModel", pretrained=str(STORED / "lstm_v1"))
    return MODELS.build({**config, "language_model": language}).eval()


def predicted(model):
    image, boxes, phrases = scene(0)
    sample = DetDataSample(metainfo={"text": phrases}, proposals=InstanceData(bboxes=torch.tensor(boxes)))
    pixels = torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        found = model.predict(pixels, [sample], rescale=False)[0].pred_instances
    return torch.cat([found.bboxes, 100 * found.scores[:, None]], 1).flatten().tolist()


@pytest.mark.parametrize("name", CASES)
def test_a_stored_grounder_gives_its_boxes(name):
    model = built(CASES[name]["model"])
    model.load_state_dict(load_file(STORED / f"grounders/{name}.safetensors"))
    assert predicted(model) == pytest.approx(CASES[name]["boxes_and_scores"], abs=0.01)
