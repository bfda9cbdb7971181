"""``optibox train``, ``optibox test`` and the figures that they print."""

import json
import pickle
from pathlib import Path

import pytest
import torch
from made_data import scene, write_coco
from mmdet.datasets import BaseDetDataset
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import Config, ConfigDict
from mmengine.structures import InstanceData
from PIL import Image
from small_configs import save_bare_detector, small_config, use_data

import optibox_mm
from optibox_mm.cli import main
from optibox_mm.mm.engine import launch, optimizer
from optibox_mm.mm.engine.overlap import SHIPPED_ON_COCO, YOLO_ON_COCO, overlaps
from optibox_mm.mm.metrics import GroundingMetric

BRIEF = ["train_cfg.max_iters=2", "param_scheduler=[]", "val_dataloader.dataset.scenes=2"]


@pytest.fixture
def yolo(edge_folder, tmp_path):
    return use_data(small_config("yolov3_refined", None, edge_folder), write_coco(tmp_path, 2).parent)


def test_a_shipped_config_trains_and_tests_by_its_name():
    main(["train", "resc/resc_scenes.py", "--cfg-options", *BRIEF])
    checkpoint = "work_dirs/resc_scenes/iter_2.pth"
    options = ["--tta", "--out", "found.pkl", "--cfg-options", "test_dataloader.dataset.scenes=3"]
    main(["test", "resc/resc_scenes.py", checkpoint, *options])
    samples = pickle.loads(Path("found.pkl").read_bytes())
    assert len(samples) == 3
    assert all(
        set(sample["pred_instances"]["labels"].tolist()) == set(range(len(sample["text"]))) for sample in samples
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resc/resc_scene.py"], "the nearest are: resc/resc_scenes.py"),
        (["resc/resc_scenes.py", "--out", "found.json"], "must end in .pkl"),
        (["resc/resc_scenes.py", "--cfg-options", "model"], "KEY=VALUE"),
        (["resc/resc_scenes.py", "--show-dir", str(Path(__file__).parent)], "already exists"),
        (["optibox/optibox-small_detections.py", "--tta"], "only a refiner"),
    ],
)
def test_mistakes_get_one_line(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["test", *arguments])


def test_show_dir_draws_a_grounders_truth_in_the_originals_frame(shipped, monkeypatch):
    config, drawn = shipped("resc/resc-small_flickr30k.py"), []
    config.dump("small.py")
    torch.save(MODELS.build(config.model).state_dict(), "small.pth")
    visualizer = "mmdet.visualization.DetLocalVisualizer.draw_bboxes"
    monkeypatch.setattr(visualizer, lambda _, boxes, **__: drawn.append(boxes.tolist()))
    launch.test(["small.py", "small.pth", "--show-dir", "shown"])
    assert drawn[0] == scene(0)[1].tolist() and len(drawn[1]) == 2
    assert Image.open(*Path("run").glob("*/shown/0.jpg")).size == (320, 120)


def test_one_run_scores_before_and_after(yolo):
    checkpoint, coco = save_bare_detector(yolo), yolo.test_evaluator[0]
    yolo.test_evaluator = dict(type="BeforeAfterMetric", metric=dict(coco, outfile_prefix="boxes"))
    yolo.dump("refined.py")
    Config(dict(yolo, model=yolo.model.detector, test_evaluator=dict(coco, outfile_prefix="bare"))).dump("bare.py")
    both, bare = (launch.test([name, checkpoint]) for name in ("refined.py", "bare.py"))
    assert both.keys() == {name + end for name in bare for end in ("", "_before")}
    before, after, alone = (Path(f"{name}.bbox.json").read_text() for name in ("boxes_before", "boxes", "bare"))
    assert before == alone != after


@pytest.mark.parametrize(
    ("name", "figure"), [("refcoco", "val/refexp/refcoco_precision@1"), ("flickr30k", "Flickr30kTest/1")]
)
def test_grounding_dinos_benchmarks_report_mmdetections_metrics_twice(
    name, figure, encoders, edge_folder, monkeypatch, capsys
):
    config = small_config(f"mm-grounding-dino_refined_{name}", encoders["phrase_encoder"], edge_folder)
    image, _, _ = scene(0)
    image.save("0.png")
    caption = dict(caption="a red block", dataset_name="refcoco", tokens_positive_eval=[[[2, 11]]])
    truth = dict(id=1, image_id=1, category_id=1, bbox=[1, 1, 2, 2], iscrowd=0, phrase_ids=7)
    images = [dict(caption, id=1, file_name="0.png", width=160, height=120)]
    Path("refs.json").write_text(json.dumps(dict(images=images, annotations=[truth], categories=[dict(id=1)])))
    for dataset, metric in zip(config.test_dataloader.dataset.datasets, config.test_evaluator.metrics, strict=True):
        dataset.update(data_root=".", ann_file="refs.json", data_prefix=dict(img=""))
        dataset.pipeline[1].scale = (64, 64)
        metric.metric.update({"ann_file": "refs.json"} if name == "refcoco" else {})
    config.test_dataloader.update(num_workers=0, persistent_workers=False)
    config.dump("small.py")

    def perfect(_, images, found, features):
        return [
            given.new(bboxes=torch.tensor([[1.0, 1, 3, 3]]).expand(len(given), 4), rows=given.rows) for given in found
        ]

    monkeypatch.setattr(MODELS.get("EdgeRefineHead"), "predict", perfect)
    monkeypatch.setattr("optibox_mm.mm.engine.overlap.overlaps", lambda *_: ["it has seen them"])
    scores = launch.test(["small.py", save_bare_detector(config), "--out", "found.pkl"])
    assert (scores[figure], scores[f"{figure}_before"]) in ((1, 0), ({"all": 1}, {"all": 0}))
    assert len(pickle.loads(Path("found.pkl").read_bytes())) == len(config.test_evaluator.metrics)
    assert "may be too high: it has seen them" in capsys.readouterr().out


def test_the_interval_tool_gives_pycocotools_ap(run, tmp_path, capsys):
    truths = json.loads(write_coco(tmp_path, 6).read_text())["annotations"]
    for name, growth in (("before", 1.2), ("after", 1.0)):
        found = [
            dict(truth, bbox=[*truth["bbox"][:3], truth["bbox"][3] * growth], score=truth["id"] / 20)
            for truth in truths
        ]
        Path(f"{name}.json").write_text(json.dumps(found))
    run("analysis/ap_gain.py", "instances.json", "before.json", "after.json")
    # An IoU of 1 / 1.2 passes seven of the ten thresholds.
    assert "| AP | 70.0 (70.0 to 70.0) | 100.0 (100.0 to 100.0) | 30.0 (30.0 to 30.0) |" in capsys.readouterr().out


def test_mmdetections_tta_keeps_the_input_boxes_and_the_upright_truth():
    def view(flip, box, input_box, score, truth):
        meta = dict(ori_shape=(50, 100), flip=flip, flip_direction="horizontal" if flip else None)
        boxes = dict(bboxes=torch.tensor([box]).float(), input_bboxes=torch.tensor([input_box]).float())
        values = dict(scores=torch.tensor([score]), quality=torch.tensor([score / 2]), labels=torch.tensor([0]))
        truths = InstanceData(bboxes=torch.tensor([truth]), labels=torch.tensor([0]))
        return DetDataSample(metainfo=meta, pred_instances=InstanceData(**boxes, **values), gt_instances=truths)

    flipped = view(True, [80, 0, 100, 10], [60, 0, 100, 10], 0.8, [80, 0, 100, 10])
    upright = view(False, [0, 0, 19, 10], [0, 0, 25, 10], 0.5, [0, 0, 20, 10])
    merging = ConfigDict(nms=dict(type="nms", iou_threshold=0.5), max_per_img=9)
    module = torch.nn.Module()
    module.test_step = None
    (merged,) = MODELS.build(dict(type="DetTTAModel", module=module, tta_cfg=merging)).merge_preds([[flipped, upright]])
    metric = GroundingMetric()
    metric.process(None, [merged.to_dict()])
    scores = metric.evaluate(1)
    assert (scores["grounding/mIoU_before"], scores["grounding/mIoU"]) == (50, 100)
    assert merged.pred_instances.quality.tolist() == pytest.approx([0.4])


def test_tta_behind_a_detector(yolo):
    yolo.dump("refined.py")
    scores = launch.test(["refined.py", save_bare_detector(yolo), "--tta", "--out", "found.pkl"])
    found = pickle.loads(Path("found.pkl").read_bytes())[0]["pred_instances"]
    assert scores["grounding/boxes"] == 4 and len(found["bboxes"]) > yolo.model.detector.test_cfg.max_per_img
    assert not found["bboxes"].equal(found["input_bboxes"])


def test_mixed_precision_on_an_apple_gpu(monkeypatch):
    entered = []
    for module in (launch, optimizer):
        monkeypatch.setattr(module, "get_device", lambda: "mps")
    autocast = torch.autocast

    def stand_in(device_type, *arguments, **options):
        entered.append((device_type, *arguments))
        return autocast("cpu", enabled=False)

    monkeypatch.setattr(torch, "autocast", stand_in)
    launch.train(["resc/resc_scenes.py", "--amp", "--cfg-options", *BRIEF])
    assert entered.count(("mps", torch.bfloat16)) == 2
    few = ["--cfg-options", "test_dataloader.dataset.scenes=1"]
    launch.test(["resc/resc_scenes.py", "work_dirs/resc_scenes/iter_2.pth", "--amp", *few])
    assert entered.count(("mps", torch.bfloat16)) == 3


def test_the_metric_moves_boxes_to_the_cpu_before_it_widens_them():
    class OnAppleGPU(torch.Tensor):
        def to(self, *arguments):
            return super().to(*arguments) * (torch.float64 not in arguments)

    boxes, labels = torch.tensor([[0.0, 0, 10, 10]]).as_subclass(OnAppleGPU), torch.zeros(1)
    metric, instances = GroundingMetric(), dict(bboxes=boxes, labels=labels, scores=labels)
    metric.process(None, [dict(pred_instances=instances, gt_instances=instances)])
    assert metric.evaluate(1)["grounding/mIoU"] == 100


def test_a_windows_data_folder_reaches_every_config(monkeypatch):
    monkeypatch.setenv("OPTIBOX_DATA", r"C:\data\new")
    Config.fromfile(optibox_mm.config("resc/resc-base_refcoco_edge.py")).dump("saved.py")
    assert Config.fromfile("saved.py").test_dataloader.dataset.data_root == r"C:\data\new"
    folder = Path(optibox_mm.config("resc/resc_scenes.py")).parents[1]
    assert [path.name for path in folder.glob("*/*.py") if "{{$" in path.read_text()] == []


def test_a_spawned_worker_has_the_plugin():
    dataset = BaseDetDataset(lazy_init=True, serialize_data=False, test_mode=True)
    dataset.data_list, dataset._fully_initialized = [{"answer": 42}], True
    (batch,) = torch.utils.data.DataLoader(dataset, num_workers=1, multiprocessing_context="spawn")
    assert batch["answer"].tolist() == [42]


@pytest.mark.parametrize(
    ("name", "search", "expected"),
    [
        ("resc/resc-base_refcoco_edge.py", True, [SHIPPED_ON_COCO, YOLO_ON_COCO]),
        ("refined/mm-grounding-dino_refined_refcoco.py", True, [SHIPPED_ON_COCO]),
        ("refined/detr_refined.py", False, []),
        ("resc/resc-small_flickr30k_edge.py", True, []),
    ],
)
def test_known_overlaps(name, search, expected):
    config = Config.fromfile(optibox_mm.config(name))
    config.model.refine_head.search = search
    assert config.default_hooks.overlap.type == "OverlapNoticeHook"
    assert list(dict.fromkeys(overlaps(config.model, config.test_dataloader.dataset))) == expected


@pytest.mark.parametrize(("preset", "expected"), [("fast", []), ("precise", []), ("research", [SHIPPED_ON_COCO])])
def test_of_the_presets_only_research_overlaps(preset, expected):
    config = Config.fromfile(optibox_mm.config("refined/detr_refined.py"))
    config.model.refine_head.pretrained = preset
    assert list(overlaps(config.model, config.test_dataloader.dataset)) == expected
