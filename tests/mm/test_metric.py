import pytest
import torch

from optibox_mm.evaluation import GroundingMetric


def evaluate(pairing, predicted):
    """Two true boxes of label 0 side by side, and one of label 1."""
    truths = dict(
        bboxes=torch.tensor([[0, 0, 10, 10], [10, 0, 20, 10], [50, 50, 60, 60]]), labels=torch.tensor([0, 0, 1])
    )
    metric = GroundingMetric(pairing=pairing)
    metric.process(None, [dict(pred_instances={k: torch.tensor(v) for k, v in predicted.items()}, gt_instances=truths)])
    return {name.removeprefix("grounding/"): value for name, value in metric.evaluate(1).items()}


PREDICTED = dict(
    input_bboxes=[[0, 0, 10, 9], [0, 0, 10, 6], [10, 0, 20, 10], [50, 50, 60, 60]],
    bboxes=[[0, 0, 10, 10], [0, 0, 10, 8], [10, 0, 20, 10], [50, 50, 60, 60]],
    scores=[0.5, 0.9, 0.01, 0.9],
    labels=[0, 0, 0, 2],
)


@pytest.mark.parametrize(("pairing", "expected"), [("best", (2, 15, 20)), ("matched", (1, 60, 80))])
def test_pairings(pairing, expected):
    scores = evaluate(pairing, PREDICTED)
    assert (scores["boxes"], scores["mIoU_before"], scores["mIoU"]) == pytest.approx(expected)


def test_a_detector_without_a_refiner_gains_nothing():
    scores = evaluate("matched", {key: value for key, value in PREDICTED.items() if key != "input_bboxes"})
    assert (scores["mIoU_before"], scores["mIoU"], scores["gain"]) == pytest.approx((80, 80, 0))
