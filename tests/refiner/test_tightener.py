"""The default network: a box stays on its object."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from made_data import crowded_scene, python
from torch.testing import assert_close

from optibox_mm import InputError, Refiner
from optibox_mm.nn.boxes import clip, overlap
from optibox_mm.nn.pyramids import Pyramids
from optibox_mm.refiner.default.close_up.view import Estimate
from optibox_mm.refiner.default.keep import MIN_OVERLAP, OVERLAP_MARGIN, bounded, keep_or_replace
from optibox_mm.refiner.network import Queries

IMAGE, BOXES, PHRASES = crowded_scene(0)
UNIT = torch.tensor([[0.0, 0, 1, 1]])
SQUARE = torch.tensor([[100.0, 100, 300, 300]])
wild_moves = st.lists(st.floats(-50, 50) | st.floats(-0.6, 0.6), min_size=4, max_size=4).map(
    lambda row: torch.tensor([row])
)


def followed(moves, spread, min_gain=0.005, robust=False):
    estimate = Estimate(SQUARE, SQUARE + torch.tensor([moves]), torch.full((1, 4), spread))
    return keep_or_replace(SQUARE, estimate, min_gain, robust)


@settings(max_examples=300)
@given(wild_moves)
def test_a_move_is_shortened_only_as_far_as_the_bound_needs(moves):
    least, found = MIN_OVERLAP + OVERLAP_MARGIN, overlap(UNIT, UNIT + bounded(moves)).item()
    if overlap(UNIT, UNIT + moves) >= least + 1e-4:
        assert torch.equal(bounded(moves), moves)
    else:
        assert found == pytest.approx(least, abs=1e-3)


@pytest.fixture(scope="module")
def wild(tightener_folder):
    return Refiner.from_pretrained(tightener_folder, device="cpu", min_gain=-1, settled_iou=2.0)


@settings(max_examples=15)
@given(
    st.lists(st.tuples(*[st.floats(-20, 100)] * 2, *[st.floats(21, 200)] * 2), min_size=1, max_size=4),
    st.sampled_from([-3.0, -1.0, 0.3, 3.0, torch.nan]),
    st.integers(1, 5),
    st.none() | st.text(max_size=12),
)
def test_any_weights_leave_a_result_on_its_input(wild, rectangles, favoured, steps, phrase):
    boxes = torch.tensor([(x, y, x + width, y + height) for x, y, width, height in rectangles])
    with torch.no_grad():
        wild.network.close_up.prior.copy_(-200 * (wild.network.view.coder.positions - favoured).abs())
    result = wild(IMAGE, boxes, [phrase] * len(boxes), steps=steps)
    assert (overlap(result.boxes, clip(boxes, torch.tensor([IMAGE.size]))) >= MIN_OVERLAP).all()
    assert ((result.quality >= 0) & (result.quality <= 1)).all()


def test_a_right_box_stays_exactly_and_a_loose_one_follows_a_sure_estimate():
    right, loose = followed([1.0, -1, 0.5, 1], 3.0), followed([20.0, 15, -25, -10], 1.0)
    assert torch.equal(right.boxes, SQUARE) and right.quality > 0.85
    assert_close(loose.boxes, SQUARE + torch.tensor([20.0, 15, -25, -10]), atol=3, rtol=0)
    assert followed([20.0, 15, -25, -10], 1.0, torch.inf).quality < 0.8 < loose.quality


def test_a_doubtful_estimate_and_a_higher_min_gain_each_move_a_box_less():
    def distance(spread, min_gain):
        return (followed([12.0, 9, -14, -6], spread, min_gain).boxes - SQUARE).abs().sum()

    assert distance(2.0, 0.0) > distance(2.0, 0.13) > distance(2.0, 0.5) == 0
    assert distance(2.0, 0.0) > distance(9.0, 0.0) > distance(30.0, 0.0) == 0


def test_a_robust_refiner_holds_back_only_where_the_estimate_is_both_far_and_doubtful():
    def share(move, spread, robust):
        return (followed([move, move, -move, -move], spread, 0.0, robust).boxes - SQUARE)[0, 0].item() / move

    assert share(28.0, 14.0, True) == pytest.approx(0.389, abs=1e-3) and share(28.0, 14.0, False) > 0.75
    assert share(28.0, 2.0, True) > 0.95 and share(8.0, 5.0, True) > share(8.0, 5.0, False) > 0.95


@given(st.floats(0.5, 15), st.sampled_from([0.0, 0.005, 0.05]), st.booleans())
def test_no_small_change_of_the_estimate_makes_a_box_jump(spread, min_gain, robust):
    moves = torch.linspace(0, 80, 4001)[:, None] * torch.tensor([1, 0.5, -0.8, 0.2])
    given = SQUARE.expand_as(moves)
    estimate = Estimate(given, given + moves, torch.full_like(moves, spread))
    assert keep_or_replace(given, estimate, min_gain, robust).boxes.diff(dim=0).abs().max() < 8 * 0.02


def test_a_further_step_fades_in_and_skips_the_boxes_that_settled(tightener_folder):
    def refined(**changes):
        refiner, looked = Refiner.from_pretrained(tightener_folder, device="cpu", **changes), []
        refiner.network.close_up.register_forward_pre_hook(lambda _, inputs: looked.append(len(inputs[0])))
        return refiner(IMAGE, BOXES[:1], PHRASES[:1]).boxes, looked

    network = Refiner.from_pretrained(tightener_folder, device="cpu").network
    firsts = []
    network.view.register_forward_hook(lambda _, __, look: firsts.append(overlap(look.frames, look.boxes).item()))
    Refiner(network)(IMAGE, BOXES[:1], PHRASES[:1], steps=1)
    (settled, once), (barely, twice), (fully, _) = (refined(settled_iou=firsts[0] + more) for more in (-1e-4, 1e-4, 1))
    assert (once, twice) == ([1], [1, 1]) and (barely - settled).abs().max() < 0.01 < (fully - settled).abs().max()


def test_a_mirrored_look_is_the_look_at_the_mirrored_picture(tightener_folder):
    network, image = Refiner.from_pretrained(tightener_folder, device="cpu").network, torch.randint(256, (3, 60, 80))

    def look(pixels, box, mirror):
        queries = Queries(box, torch.zeros(1, dtype=torch.long), torch.tensor([[80.0, 60]]), torch.zeros(1, 64))
        return network.view(network.close_up, Pyramids.of([pixels.byte()], "cpu"), queries, box, mirror).boxes

    def flipped(box):
        return box[:, [2, 1, 0, 3]] * torch.tensor([-1, 1, -1, 1]) + torch.tensor([80, 0, 80, 0])

    box = torch.tensor([[2.0, 10, 33, 40]])
    assert_close(look(image, box, True), flipped(look(image.flip(2), flipped(box), False)), atol=0.01, rtol=0)


def test_the_search_goes_first_only_if_asked_and_is_not_stored(tightener_folder, edge_folder, tmp_path, device):
    both = Refiner.from_pretrained(tightener_folder, device=device, search=str(edge_folder))
    search, plain = (Refiner.from_pretrained(folder, device=device) for folder in (edge_folder, tightener_folder))
    expected = plain(IMAGE, search(IMAGE, BOXES, PHRASES).boxes, PHRASES).boxes
    assert_close(both(IMAGE, BOXES, PHRASES).boxes, expected, atol=0.05, rtol=0)
    assert both.state_dict().keys() == plain.state_dict().keys()
    both.save_pretrained(tmp_path / "both")
    assert_close(Refiner.from_pretrained(tmp_path / "both")(IMAGE, BOXES, PHRASES).boxes, expected, atol=0.05, rtol=0)


def test_the_default_needs_no_hub_and_none_of_the_slow_libraries():
    code = """
import sys, numpy, optibox_mm
optibox_mm.Refiner.from_pretrained()(numpy.zeros((50, 50, 3), 'uint8'), [[5, 5, 30, 30]], ['a dog'])
print(*sorted({'transformers', 'timm', 'torchvision', 'huggingface_hub', 'torch._dynamo'} & set(sys.modules)))
"""
    assert python("-c", code).strip() == ""


def test_a_setting_of_an_earlier_release_is_named(tightener_folder):
    with pytest.raises(InputError, match=r"'stopper' is not a setting.*CHANGELOG"):
        Refiner.from_pretrained(tightener_folder, stopper=False)


def test_a_folder_finds_its_local_encoders_from_anywhere(edge_folder, encoders, tmp_path, monkeypatch):
    (tmp_path / "words").symlink_to(encoders["phrase_encoder"])
    monkeypatch.chdir(tmp_path)
    (refiner := Refiner.from_pretrained(edge_folder, phrase_encoder="words")).save_pretrained("saved")
    monkeypatch.chdir(tmp_path.parent)
    assert torch.equal(Refiner.from_pretrained(tmp_path / "saved")(IMAGE, BOXES).boxes, refiner(IMAGE, BOXES).boxes)
