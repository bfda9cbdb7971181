"""tools/recipe, which trains the default refiner on clean data."""

import io
import json
import pickle
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import torch
from made_data import COLOURS, ROOT, read_lines, scene, write_coco
from PIL import Image
from torch.nn import functional

from optibox_mm import InputError
from optibox_mm.nn.boxes import mask_extents, overlap
from optibox_mm.nn.language.word_vectors import WordVectors
from optibox_mm.nn.normalise import Normalise
from optibox_mm.refiner.default.close_up.network import EDGE_PLACE, CloseUp
from optibox_mm.refiner.default.close_up.sam_start import load_sam, start_from_sam
from optibox_mm.refiner.folder import load_network

pytest.importorskip("cv2")


@pytest.fixture(autouse=True)
def on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/recipe")


@pytest.fixture
def public_root(tmp_path):
    """COCO and RefCOCO as they are published. Image 2 is evaluated on by RefCOCO, and 4 and 5 by COCO."""
    coco = tmp_path / "data/coco"
    for split, first, count in (("train", 0, 4), ("val", 4, 2)):
        content = json.loads(write_coco(tmp_path / split, count, first=first).read_text())
        (coco / f"{split}2017").mkdir(parents=True)
        for image in content["images"]:
            image["id"] += first
            name = f"{image['id']:012}.jpg"
            Image.open(tmp_path / split / image["file_name"]).save(coco / f"{split}2017" / name)
            image["file_name"] = name
        for annotation in content["annotations"]:
            x, y, width, height = annotation["bbox"]
            annotation["image_id"] += first
            annotation["segmentation"] = [[x, y, x + width, y, x + width, y + height, x, y + height]]
        (coco / "annotations").mkdir(exist_ok=True)
        (coco / f"annotations/instances_{split}2017.json").write_text(json.dumps(content))
    for name in ("refcoco", "refcoco+", "refcocog"):
        (coco.parent / name).mkdir()
        refs = [dict(image_id=1, split="train"), dict(image_id=2, split="testA" if name == "refcoco+" else "train")]
        (coco.parent / name / "refs(unc).p").write_bytes(pickle.dumps(refs))
    import_module("splits").write_splits(coco.parent, 100)
    return coco.parent


def test_no_evaluation_image_is_trained_on(public_root):
    read_photos = import_module("sources").read_photos
    assert [int(photo.path.stem) for photo in read_photos(public_root) if photo.path.exists()] == [0, 1, 3]
    (public_root / "coco/instances_clean_lowres.json").write_bytes(
        (public_root / "coco/instances_val.json").read_bytes()
    )
    with pytest.raises(InputError, match=r"4\.jpg is an evaluation image"):
        read_photos(public_root)


def test_a_box_is_the_extent_of_what_stays_visible():
    canvas = import_module("canvas").Canvas(np.zeros((768, 768, 3), np.uint8))
    for level, centre in ((120, (300, 300)), (250, (380, 300)), (4, (600, 600))):
        colours, mask = np.full((60, 100, 3), level, np.uint8), np.full((60, 100), 255, np.uint8)
        canvas.lay(colours, mask, np.array(centre, float), softness=0, opacity=1, phrase=None)
    made = canvas.scene("drawn", np.random.default_rng(0), damage=0)
    assert [thing.box for thing in made.things] == [(125, 135, 165, 165), (165, 135, 215, 165)]
    assert mask_extents(torch.tensor(np.array(Image.open(io.BytesIO(made.image)))[None, ..., 0] > 185)).tolist() == [
        [165, 135, 215, 165]
    ]


@pytest.mark.parametrize("seed", range(6))
def test_turned_copies_keep_their_boxes_on_their_objects(public_root, seed, monkeypatch):
    scenes = import_module("generate")
    monkeypatch.setattr(scenes, "photographed", lambda pixels, *_: pixels)
    made = scenes.Studio(import_module("sources").read_photos(public_root)).turned(np.random.default_rng(seed))
    assert made.things
    for thing in made.things:
        colour = COLOURS[thing.phrase.split()[0]][::-1]
        is_object = torch.from_numpy(np.abs(made.image.astype(int) - colour).max(2) < 30)
        assert overlap(mask_extents(is_object[None]), torch.tensor([thing.box])) > 0.85


def test_one_command_makes_a_refiner_and_continues_after_a_stop(
    public_root, tightener_settings, sam_folder, zero_shot_folder, tmp_path, monkeypatch
):
    make, training, cases = map(import_module, ("make", "training", "cases"))
    monkeypatch.setattr(make, "SETTINGS", tightener_settings | dict(depth=2))
    (run,) = make.PLANS["gpu"].runs
    runs = [replace(run, rounds=[[(64, 2), (32, 1)]], iterations=30), replace(run, rounds=[[(32, 1)]], iterations=10)]
    plan = replace(make.PLANS["gpu"], runs=runs, frozen=["patches"])
    monkeypatch.setattr(make, "DEFAULT_DETECTOR", zero_shot_folder("owlvit"))
    monkeypatch.setattr(make, "PLANS", dict(processor=plan))
    monkeypatch.setattr(make, "load_sam", lambda _: load_sam(sam_folder))
    monkeypatch.setattr(make, "write_cases", lambda *paths: cases.write_cases(*paths, zero_shot_folder("owlvit")))
    # A random detector matches nothing under the real limits.
    for name, value in dict(MIN_SCORES=dict(owlvit=0), MIN_IOU=1e-3).items():
        monkeypatch.setattr(cases, name, value)
    monkeypatch.setattr(import_module("batches"), "MIN_INPUT_IOU", 1e-3)
    monkeypatch.setattr(import_module("segment"), "SAM_SIDE", 128)
    write_coco(public_root / "openimages", 1, "instances_train.json")
    (public_root / "openimages/images/images").symlink_to(".")
    (public_root / "cases").mkdir()
    (public_root / "cases/coco_val.detr.jsonl").touch()
    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL", 2)
    options = ["--work-dir", tmp_path / "work", "--iterations", 4, "--batch-size", 4, "--generated", 12]
    monkeypatch.setattr("sys.argv", ["make", *map(str, [public_root, tmp_path / "out", *options])])

    draws, draw = [], make.Batches.draw

    def stopping_draw(*arguments):
        draws.append(1)
        if len(draws) == 3:
            raise KeyboardInterrupt
        return draw(*arguments)

    monkeypatch.setattr(make.Batches, "draw", stopping_draw)
    with pytest.raises(SystemExit):
        make.main()
    monkeypatch.setattr(import_module("segment"), "segmented", lambda *_: pytest.fail("masks were made again"))
    monkeypatch.setattr(import_module("detect"), "detected", lambda *_: pytest.fail("the detector ran again"))
    make.main()
    made = load_network(tmp_path / "out").close_up
    assert len(draws) == 5 and made.reader[4].weight.any() and len(made.stages[2]) == 1
    images = {
        name: {line["image"][-5] for line in read_lines(public_root / f"cases/coco_{name}.owlvit.jsonl")}
        for name in ("train", "val")
    }
    assert images == {"train": set("013"), "val": set("45")}


def test_a_batch_s_boxes_are_near_their_truths_and_some_are_right(public_root, tightener_folder, device):
    made = import_module("generate").made_scenes(import_module("sources").read_photos(public_root), 0)
    words: WordVectors = load_network(tightener_folder).phrase_encoder.to(device)
    errors = torch.tensor([[[1.0, 0, 11, 10], [0, 0, 10, 10]]])
    batch = import_module("batches").Batches(made, dict(coco=1), errors, words).draw(2000, 0.5)
    ious = overlap(batch.queries.boxes, batch.truths)
    assert ious.min() > 0.3 and 0.05 < (ious > 0.999).float().mean() < 0.2 and batch.masks.mean() > 0.95
    assert 0.1 < (batch.queries.phrases == 0).all(1).float().mean() < 0.2


def colour_detector(image, phrases):
    """Finds the outer bounds of each colour in each quarter of the picture, a little too wide."""
    pixels, boxes, scores = torch.from_numpy(np.array(image)).int(), [], []
    for number, phrase in enumerate(phrases):
        is_colour = (pixels - torch.tensor(COLOURS[phrase.split()[-2]])).abs().amax(2) < 30
        for quarter in torch.eye(4).view(4, 1, 2, 2):
            mask = is_colour & functional.interpolate(quarter[None], is_colour.shape)[0, 0].bool()
            boxes.append(mask_extents(mask[None])[0] + torch.tensor([0, 0, 12, 0]))
            scores.append(torch.eye(len(phrases))[number] * mask.any())
    return torch.stack(boxes), torch.stack(scores)


def test_things_on_a_shared_sheet_are_shown_with_their_own_detections(public_root, tightener_folder, tmp_path, device):
    photos = import_module("sources").read_coco(public_root / "coco/instances_clean.json", "coco_lowres")
    photos = import_module("detect").with_detections(photos, colour_detector, tmp_path)
    things = [thing for photo in photos for thing in photo.things]
    found, truths = torch.tensor([[*thing.detections, thing.box] for thing in things]).unbind(1)
    torch.testing.assert_close(found, truths + torch.tensor([0, 0, 12 * 160 / 384, 0]), atol=1.5, rtol=0)

    made = import_module("generate").made_scenes(photos, 0)
    words, no_errors = load_network(tightener_folder).phrase_encoder.to(device), truths[:1, None].expand(1, 2, 4)
    batch = import_module("batches").Batches(made, dict(coco_lowres=1), no_errors, words).draw(2000, 1.0)
    assert (batch.queries.boxes - batch.truths).median(0).values.tolist() == pytest.approx([0, 0, 5, 0], abs=1)


@pytest.mark.hub
def test_sam_outlines_a_label_and_gives_a_tight_box_to_what_only_the_detector_found(tmp_path, monkeypatch):
    sources, segment = map(import_module, ("sources", "segment"))
    image, truths, phrases = scene(0, (320, 240))
    image.save(path := tmp_path / "0.png")
    monkeypatch.setattr(segment, "OTHER_NAMES", phrases)
    photo = sources.Photo(path, "openimages", [sources.Thing(tuple(truths[0]), phrases[0], [], "openimages")])

    def detector(*_):
        return torch.tensor(truths).float() + torch.tensor([-6, -4, 7, 5]), torch.eye(2)

    (photo,) = segment.with_masks([photo], load_sam("facebook/sam2.1-hiera-tiny"), detector, tmp_path)
    assert [(thing.phrase, thing.source) for thing in photo.things] == [
        (phrases[0], "openimages"),
        (phrases[1], "segmented"),
    ]
    np.testing.assert_allclose([thing.box for thing in photo.things], truths, atol=1)
    np.testing.assert_allclose([sources.box_around(thing.outline) for thing in photo.things], truths, atol=2)


@pytest.mark.hub
@torch.no_grad()
def test_starting_from_sam_reproduces_sam_s_mask():
    sam, close_up, side = load_sam("facebook/sam2.1-hiera-tiny"), CloseUp(1).eval(), 224
    start_from_sam(close_up, sam)
    crop = Normalise()(torch.from_numpy(np.array(scene(0, (2 * side, side))[0]))[:, :side].permute(2, 0, 1))[None]
    found = close_up(crop, torch.ones(1, 2, side), torch.zeros(1, 1)).mask_logits

    # SAM on the same crop, less the last stage. At this size its third stage's window is the whole crop.
    sam.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    sam.prompt_encoder.image_embedding_size = (side // 16,) * 2
    sam.vision_encoder.neck.fpn_top_down_levels = []
    sam.mask_decoder.dynamic_multimask_via_stability = False
    box = (1 + EDGE_PLACE * torch.tensor([[[-1, -1, 1, 1]]])) / 2 * sam.prompt_encoder.input_image_size
    expected = sam(pixel_values=crop, input_boxes=box, multimask_output=False).pred_masks[0, 0]
    assert expected.std() > 1 and functional.l1_loss(found, expected) < 1e-3
