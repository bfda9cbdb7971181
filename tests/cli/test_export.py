"""``optibox export``, in ONNX Runtime against PyTorch."""

import numpy as np
import pytest
import skimage.data
import tokenizers
from made_data import ROOT, crowded_scene

from optibox_mm import Refiner
from optibox_mm.cli import main
from optibox_mm.io.weight_folders import save_folder
from optibox_mm.refiner.folder import describe, load_network

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module", params=["tightener_folder", "edge_folder", "optibox_folder"])
def exported(request, tmp_path_factory):
    folder, file = request.getfixturevalue(request.param), tmp_path_factory.mktemp("onnx") / "refiner.onnx"
    main(["export", str(file), "--model", str(folder), "--steps", "2"])
    return file, onnxruntime.InferenceSession(file), Refiner.from_pretrained(folder, device="cpu", steps=2)


def run(session, image, boxes, phrases):
    """As docs/usage.md has it."""
    tokenizer = tokenizers.Tokenizer.from_str(session.get_modelmeta().custom_metadata_map["tokenizer"])
    tokens = tokenizer.encode_batch([phrase or "" for phrase in phrases])
    shape = len(phrases), max(map(len, tokens), default=1)
    ids, mask = (
        np.array([getattr(own, key) for own in tokens], np.int64).reshape(shape) for key in ("ids", "attention_mask")
    )
    mask[[not phrase for phrase in phrases]] = 0
    inputs = dict(image=np.asarray(image), boxes=np.float32(boxes).reshape(-1, 4), input_ids=ids, attention_mask=mask)
    return session.run(None, inputs)


@pytest.mark.filterwarnings("ignore::optibox_mm.errors.Notice")
@pytest.mark.parametrize(("size", "count"), [((160, 120), 12), ((1501, 777), 5), ((31, 47), 1), ((160, 120), 0)])
def test_it_gives_pytorch_s_boxes(exported, size, count):
    _, session, refiner = exported
    image, boxes, phrases = crowded_scene(0, size)
    phrases[1:3], boxes[3] = [None, "a hot dog on a blue block"], [-9, 5, -2, 30]
    found, expected = (
        run(session, image, boxes[:count], phrases[:count]),
        refiner(image, boxes[:count], phrases[:count]),
    )
    assert found[0].shape == (count, 4) and len(found) == 1 + (expected.quality is not None)
    np.testing.assert_allclose(found[0], expected.boxes, atol=0.5)
    assert count < 12 or np.abs(found[0] - boxes).max() > 2
    if expected.quality is not None:
        np.testing.assert_allclose(found[1], expected.quality, atol=2e-3)


def test_the_default_takes_the_same_crops_of_small_and_large_boxes(tmp_path):
    main(["export", str(file := tmp_path / "default.onnx")])
    image, boxes = np.dstack([skimage.data.coins()] * 3), [[298, 10, 370, 80], [136, 33, 176, 76], [240, 90, 300, 150]]
    found, _ = run(onnxruntime.InferenceSession(file), image, boxes, ["coin"] * 3)
    np.testing.assert_allclose(
        found, Refiner.from_pretrained(device="cpu")(image, boxes, ["coin"] * 3).boxes, atol=0.02
    )
    assert np.abs(found - boxes).max(1).min() > 1


def test_a_batch_gives_each_image_s_boxes_and_8_bit_weights_stay_small(tightener_folder, tmp_path):
    network = load_network(tightener_folder, steps=1)
    save_folder(tmp_path / "small", describe(network), network.state_dict(), bits=8)
    main(["export", str(file := tmp_path / "batch.onnx"), "--model", str(tmp_path / "small"), "--batch"])
    images, boxes, _ = zip(
        *((np.asarray(image), boxes[:3], _) for image, boxes, _ in map(crowded_scene, (0, 1))), strict=True
    )
    none = np.zeros((2, 3, 1), np.int64)
    inputs = dict(image=np.stack(images), boxes=np.float32(boxes), input_ids=none, attention_mask=none)
    found, _ = onnxruntime.InferenceSession(file).run(None, {f"batch_{name}": inputs[name] for name in inputs})
    expected = Refiner.from_pretrained(tmp_path / "small", device="cpu").refine_batch(images, boxes)
    np.testing.assert_allclose(found, [result.boxes for result in expected], atol=0.05)
    assert np.abs(found - boxes).max() > 1
    assert file.stat().st_size < 1.3 * (tmp_path / "small/model.safetensors").stat().st_size


def test_the_runtime_loads_it_without_a_warning(exported, capfd):
    onnxruntime.InferenceSession(exported[0])
    assert capfd.readouterr().err == ""


def test_the_file_names_no_path(exported):
    content = exported[0].read_bytes()
    assert str(ROOT).encode() not in content and b"site-packages" not in content


def test_what_cannot_be_exported_is_named(tightener_folder, edge_folder, tmp_path):
    Refiner.from_pretrained(tightener_folder, search=str(edge_folder)).save_pretrained(tmp_path / "searching")
    for name, message in (("a.onnx", "search is exported by itself"), ("labels.json", "must end in .onnx")):
        with pytest.raises(SystemExit, match=message):
            main(["export", str(tmp_path / name), "--model", str(tmp_path / "searching")])
        assert not (tmp_path / name).exists()
