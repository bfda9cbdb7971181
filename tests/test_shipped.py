"""The shipped weights, on real photos."""

import json

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image

from optibox_mm import Refiner
from optibox_mm.cli import main
from optibox_mm.refiner.folder import SHIPPED
from optibox_mm.scoring import paired_iou

COINS = np.array([[305, 16, 365, 72], [132, 28, 179, 74], [245, 96, 296, 144], [315, 156, 380, 218]])
LOOSENESS = np.array([[-0.1, -0.11, 0.08, 0.13], [0.08, 0.09, 0.12, 0.06], [-0.06, 0.09, -0.09, 0.11]])


def loosened(truths):
    truths = np.repeat(truths, len(LOOSENESS), 0)
    return truths + np.tile(truths[:, 2:] - truths[:, :2], 2) * np.resize(LOOSENESS, truths.shape), truths


@pytest.fixture(scope="module")
def default():
    return Refiner.from_pretrained()


@pytest.mark.parametrize("is_half", [False, True])
@pytest.mark.parametrize("preset", ["fast", "default", "precise", "research"])
def test_each_preset_tightens_coins_in_each_precision(preset, is_half, device, monkeypatch):
    monkeypatch.setattr("optibox_mm.refiner.network.has_fast_half", lambda device: is_half)
    # bfloat16 is slow where it is emulated.
    loose, truths = (rows[: 2 if is_half else None] for rows in loosened(COINS))
    result = Refiner.from_pretrained(preset, device=device)(skimage.data.coins(), loose, ["coin"] * len(loose))
    assert paired_iou(loose, truths).max() < 0.75 and paired_iou(result.boxes, truths).min() > 0.85


@pytest.mark.parametrize("phrase", ["coin", "coins", "class0", "RBC", None])
def test_right_boxes_among_like_objects_hardly_move(default, phrase):
    assert paired_iou(default(skimage.data.coins(), COINS, [phrase] * len(COINS)).boxes, COINS).min() > 0.93


def test_only_a_box_whose_pixels_all_fit_gets_a_small_crop():
    def refined(**changes):
        return Refiner.from_pretrained(min_gain=-1, **changes)(skimage.data.coins(), boxes).boxes

    boxes = [[130, 30, 175, 75], [130, 30, 176, 70], [305, 12, 340, 75], [250, 100, 290, 140]]
    small, large = (refined(resolution=side, small_crops=False) for side in (64, 96))
    expected = torch.stack([small[0], large[1], large[2], small[3]])
    assert (refined(small_crops=True) - expected).abs().max() < 0.01 < (small - large).abs().amax(1).min()


def test_a_box_on_a_still_video_stays_still(default):
    photo, (loose, _) = skimage.data.coins(), loosened(COINS)
    frames = (photo + np.random.default_rng(0).normal(0, 1, (3, *photo.shape))).clip(0, 255).astype(np.uint8)
    assert torch.stack([default(frame, loose).boxes for frame in frames]).diff(dim=0).abs().max() < 1


@pytest.mark.parametrize("phrase", ["a picture", None])
@pytest.mark.parametrize("scale", [0.5, 1, 6])
def test_loose_boxes_tighten_on_a_pasted_object(default, phrase, scale):
    photo = Image.fromarray(skimage.data.grass()).convert("RGB")
    photo.paste(Image.fromarray(skimage.data.chelsea()).resize((240, 160)), (150, 200))
    loose, truths = loosened(np.array([[150, 200, 390, 360]]) * scale)
    result = default(photo.resize((int(512 * scale),) * 2), loose, [phrase] * 3)
    before, after = paired_iou(loose, truths), paired_iou(result.boxes, truths)
    assert (after > before + 0.05).all() and after.mean() > 0.83
    assert result.quality.mean().item() == pytest.approx(after.mean(), abs=0.15)


@pytest.mark.hub
def test_the_search_goes_to_a_distant_object():
    shuttle, start = [355, 0, 462, 288], [[250, 60, 370, 330]]
    found = [
        Refiner.from_pretrained(search=search)(skimage.data.astronaut(), start, ["a space shuttle"]).boxes
        for search in (False, True)
    ]
    assert paired_iou(found[0], start) >= 0.5 and paired_iou(found[1], shuttle) > 0.7


@pytest.mark.hub
def test_only_the_search_brings_in_non_commercial_weights():
    default, searching, research = (
        Refiner.from_pretrained(name, search=search).network.close_up.prompt
        for name, search in (("default", False), ("default", True), ("research", False))
    )
    assert torch.equal(searching, research) and not torch.equal(default, research)


@pytest.mark.hub
def test_the_demo_runs(tmp_path, capsys):
    main(["demo", "--out", str(tmp_path / "demo.png")])
    lines = {line["phrase"]: line for line in map(json.loads, capsys.readouterr().out.splitlines())}
    assert paired_iou(lines["a model of a space shuttle"]["box"], [355, 0, 462, 288])[0] > 0.9
    assert Image.open(tmp_path / "demo.png").width > 1400


def test_the_weights_stay_small():
    assert 1e6 < sum(path.stat().st_size for path in SHIPPED.glob("*/*")) < 50e6
