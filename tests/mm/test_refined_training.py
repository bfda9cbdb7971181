"""Training a head behind a detector, in one process and in two."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from made_data import ROOT, write_coco
from mmdet.apis import inference_detector, init_detector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner, load_checkpoint
from mmengine.structures import InstanceData
from mmengine.visualization import Visualizer
from small_configs import CLASSES, save_bare_detector, small_config, use_data

from optibox_mm import InputError, Refiner
from optibox_mm.cli import main
from optibox_mm.mm.engine import launch


def changed_parts(before, after):
    return {key.split(".")[0] for key, weight in before.items() if not weight.equal(after[key].cpu())}


def weights_of(model):
    return {key: weight.cpu().clone() for key, weight in model.state_dict().items()}


@pytest.fixture
def frozen(encoders, tightener_folder, tmp_path):
    config = small_config("faster-rcnn_train-head", encoders["phrase_encoder"], tightener_folder)
    config.model.min_iou = 0.0
    return use_data(config, write_coco(tmp_path, 5).parent, [dict(type="RandomFlip", prob=1.0)])


def test_a_frozen_detector_without_weights_is_an_error(frozen):
    with pytest.raises(InputError, match="the detector has no weights"):
        Runner.from_cfg(frozen).train()


def test_resume_with_nothing_to_resume_starts_from_load_from(frozen):
    frozen.load_from = save_bare_detector(frozen)
    frozen.dump("small.py")
    launch.train(["small.py", "--resume"])
    start, end = (torch.load(path, weights_only=False)["state_dict"] for path in (frozen.load_from, "run/epoch_1.pth"))
    assert all(weight.equal(end[f"detector.{key}"]) for key, weight in start.items())


def test_a_run_reads_its_own_class_names_whatever_visualizer_is_newer(frozen):
    frozen.load_from = save_bare_detector(frozen)
    runner, phrases = Runner.from_cfg(frozen), []
    Visualizer.get_instance("an inferencer's").dataset_meta = dict(classes=("cat", "dog", "cow"))
    runner.model.refine_head.network.phrase_encoder.register_forward_pre_hook(lambda _, given: phrases.extend(given[0]))
    runner.test()
    assert phrases and set(phrases) <= set(CLASSES)


def test_the_head_trains_behind_a_transformers_detector(frozen, zero_shot_folder, edge_folder):
    # Only a search learns from random boxes, which are far from their truths.
    frozen.model.refine_head.pretrained = str(edge_folder)
    frozen.model.detector = dict(type="HFGrounder", name=zero_shot_folder("owlvit"), best_only=True)
    runner = Runner.from_cfg(frozen)
    before = weights_of(runner.model)
    runner.train()
    assert runner.message_hub.get_scalar("train/refine.loss_giou").current() > 0
    model = init_detector(frozen, "run/epoch_1.pth", "random", "cpu")
    assert changed_parts(before, model.state_dict()) == {"refine_head"}


def test_two_processes_train_only_the_head_and_score_as_one_does(frozen):
    def distributed(script, *arguments):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        environment = dict(os.environ, PYTHON=sys.executable, PORT=str(port), CUDA_VISIBLE_DEVICES="")
        done = subprocess.run([ROOT / "tools" / script, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]

    frozen.load_from = save_bare_detector(frozen)
    frozen.dump("small.py")
    start = MODELS.build(frozen.model)
    load_checkpoint(start, frozen.load_from)
    distributed("dist_train.sh", "small.py", "2")
    trained = torch.load("run/epoch_1.pth", weights_only=False)["state_dict"]
    assert changed_parts(weights_of(start), trained) == {"refine_head"}

    distributed("dist_test.sh", "small.py", "run/epoch_1.pth", "2", "--work-dir", "two")
    (report,) = Path("two").glob("*/*.json")
    together, alone = json.loads(report.read_text()), launch.test(["small.py", "run/epoch_1.pth"])
    assert together["grounding/boxes"] == 10
    assert {name: together[name] for name in alone} == pytest.approx(
        alone, abs=1e-2 if torch.cuda.is_available() else 1e-3
    )

    main(["pack", "run/epoch_1.pth", "packed"])
    packed = Refiner.from_pretrained("packed", device="cpu").network.state_dict()
    assert all(weight.equal(trained[f"refine_head.network.{key}"]) for key, weight in packed.items())


@pytest.mark.parametrize("head", ["OptiBoxHead", "EdgeRefineHead"])
def test_joint_training_on_the_detectors_own_maps(encoders, edge_settings, tmp_path, head):
    config = use_data(small_config("yolov3_joint-optibox", None), write_coco(tmp_path, 2).parent)
    settings = edge_settings if head == "EdgeRefineHead" else dict(phrase_encoder=encoders["phrase_encoder"], width=16)
    config.merge_from_dict(
        dict(
            model=dict(min_iou=0.0, refine_head=dict(settings, type=head, feature_channels=16, steps=2)),
            train_cfg=dict(max_epochs=3),
            custom_hooks=[dict(config.custom_hooks[0], start_epoch=1, multi_step_epoch=2)],
        )
    )
    runner, events = Runner.from_cfg(config), []
    network = runner.model.refine_head.network
    runner.model.detector.backbone.register_forward_hook(lambda *_: events.append("backbone"))
    (network.look if head == "EdgeRefineHead" else network.to_deltas).register_forward_hook(
        lambda *_: events.append("step")
    )
    before = weights_of(runner.model)
    runner.train()
    assert events == ["backbone", "backbone", "step", "backbone", "step", "step"]
    assert changed_parts(before, runner.model.state_dict()) == {"detector", "refine_head"}

    batch = runner.model.data_preprocessor(next(iter(runner.train_dataloader)), True)
    head_loss = sum(value for name, value in runner.model(**batch, mode="loss").items() if name.startswith("refine."))
    assert torch.autograd.grad(head_loss, runner.model.detector.backbone.conv1.weight)[0].abs().sum() > 0

    model = init_detector(config, "run/epoch_3.pth", "random", "cpu")
    events.clear()
    model.detector.backbone.register_forward_hook(lambda *_: events.append("backbone"))
    predicted = inference_detector(model, "images/0.png").pred_instances
    assert events == ["backbone"] and not predicted.bboxes.equal(predicted.input_bboxes)
    with pytest.raises(InputError, match="only behind that detector"):
        Refiner(model.refine_head.network)("images/0.png", [[1, 1, 9, 9]])


def test_boxes_learn_from_the_truth_of_their_own_label_in_the_training_frame(frozen, monkeypatch):
    frozen.model.min_iou, frozen.load_from = 0.3, save_bare_detector(frozen)
    runner = Runner.from_cfg(frozen)
    runner.load_or_resume()
    model, seen = runner.model.train(), {}
    batch = model.data_preprocessor(next(iter(runner.train_loop.dataloader)), True)

    def detect(inputs, prompts, rescale):
        assert not rescale and not model.detector.training
        for prompt, sample in zip(prompts, batch["data_samples"], strict=True):
            boxes, labels = sample.gt_instances.bboxes[[0, 0, 1]] + 2, sample.gt_instances.labels[[0, 1, 1]]
            prompt.pred_instances = InstanceData(bboxes=boxes, labels=labels, scores=boxes.new_tensor([0.9, 0.8, 0.7]))
        return prompts

    monkeypatch.setattr(model.detector, "predict", detect)
    monkeypatch.setattr(
        model.refine_head, "loss", lambda images, examples, _: seen.update(image=images[0], examples=examples[0]) or {}
    )
    model(**batch, mode="loss")
    truths = batch["data_samples"][0].gt_instances
    assert seen["examples"].target_bboxes.equal(truths.bboxes) and seen["examples"].bboxes.equal(truths.bboxes + 2)
    assert seen["examples"].phrases == [CLASSES[label] for label in truths.labels]
    for phrase, (x1, y1, x2, y2) in zip(seen["examples"].phrases, truths.bboxes.int().tolist(), strict=True):
        assert seen["image"][:, y1:y2, x1:x2].float().mean((1, 2)).argmax() == CLASSES.index(phrase)


@pytest.mark.parametrize(
    ("name", "prompt", "label", "phrase"),
    [
        (
            "mm-grounding-dino",
            dict(text="dog. red hot block. ", tokens_positive={7: [[5, 8], [13, 18]]}),
            7,
            "red block",
        ),
        ("mm-grounding-dino", dict(text="a hot dog. ", tokens_positive=[[[2, 9]]]), 0, "hot dog"),
        ("glip", dict(text=("red block",)), 0, "red block"),
    ],
)
def test_grounders_train_with_their_head(encoders, edge_folder, device, name, prompt, label, phrase):
    config = small_config(f"{name}_refined", encoders["phrase_encoder"], edge_folder)
    if name == "glip":
        # GLIP's pre-training configs set no losses; these are its fine-tuning configs'.
        losses = dict(loss_bbox=dict(type="GIoULoss"), loss_cls=dict(type="FocalLoss", use_sigmoid=True))
        config.merge_from_dict({"model.detector.bbox_head": losses})
    model = MODELS.build(dict(config.model, freeze_detector=False, min_iou=0.0))
    load_checkpoint(model, save_bare_detector(config))
    sample = DetDataSample(metainfo=dict(prompt, img_shape=(96, 128), ori_shape=(96, 128), scale_factor=(1, 1)))
    sample.gt_instances = InstanceData(bboxes=torch.tensor([[20.0, 20, 90, 80]]), labels=torch.tensor([label]))
    phrases = []
    model.refine_head.network.phrase_encoder.register_forward_pre_hook(lambda _, given: phrases.extend(given[0]))
    before = weights_of(model)
    optimiser = build_optim_wrapper(model.to(device), dict(optimizer=dict(type="SGD", lr=1e-3)))
    logged = model.train_step(dict(inputs=[torch.randint(256, (3, 96, 128))], data_samples=[sample]), optimiser)
    assert logged["loss"].isfinite() and set(phrases) == {phrase}
    assert changed_parts(before, model.state_dict()) == {"detector", "refine_head"}


def test_inherited_rate_rules_do_not_catch_the_head(encoders, tightener_folder):
    config = small_config("mm-grounding-dino_refined", encoders["phrase_encoder"], tightener_folder)
    model = MODELS.build(config.model)
    groups = build_optim_wrapper(model, config.optim_wrapper).optimizer.param_groups
    rates = [group["lr"] for group in groups for weight in group["params"] if weight.requires_grad]
    assert rates == [config.optim_wrapper.optimizer.lr] * sum(
        parameter.requires_grad for parameter in model.refine_head.parameters()
    )
