"""The command's arguments."""

import argparse
from contextlib import suppress
from pathlib import Path

from optibox_mm import __version__
from optibox_mm.cli.mm_arguments import add_mm_commands
from optibox_mm.formats.names import ANSWER_PRESETS, FILE_FORMATS, TARGET_FORMATS
from optibox_mm.mm.arguments import SHIPPED_GROUNDERS

DEFAULT_DETECTOR = "google/owlvit-base-patch32"
GROUND_DETECTORS = f"a Hub id, a folder, {', '.join(SHIPPED_GROUNDERS)}, or an MMDetection CONFIG.py:CHECKPOINT"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="optibox", description="Tighten a detector's boxes.")
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(overwrite=False, is_audit=False, to=None)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(module=module)
        return subparser

    refine = command("refine", "refine", "tighten the boxes in a file or folder, and write it in the same format")
    label = command("label", "label", "find some classes in a folder of images, and write a data set of tight boxes")
    audit = command("audit", "refine", "rank a data set's boxes from likeliest wrong, and move none")
    audit.set_defaults(is_audit=True)
    for job in (refine, audit):
        job.add_argument("input", type=Path, help="labels, detections or a model's answers, in a format below")
    label.add_argument("input", type=Path, metavar="images", help="a folder of images, which may have subfolders")
    label.add_argument("--classes", nargs="+", required=True, metavar="NAME", help="what to find, in English")
    for job in (refine, label):
        job.add_argument("--out", type=Path, required=True, help="the file or folder to write")
        usual = "the input's" if job is refine else "yolo; coco if --out ends in .json"
        formats = f"write {', '.join(TARGET_FORMATS)} (default: {usual})"
        job.add_argument("--to", choices=TARGET_FORMATS, type=str.lower, metavar="FORMAT", help=formats)
    audit.add_argument("--out", type=Path, required=True, metavar="RANKING.jsonl", help="the file to write")
    for job in (refine, label, audit):
        job.add_argument("--report", type=Path, metavar="PAGE.html", help="also write a page to review the changes in")
    for job in (refine, audit):
        job.add_argument("--no-phrases", action="store_true", help="ignore class names and phrases")
        _add_format_options(job)
        _add_refiner_options(job)
    label.add_argument(
        "--threshold",
        type=_share,
        metavar="SCORE",
        help="what a class's best box in an image must score; others need 2/3 (default: 0.15; Grounding DINO 0.35)",
    )
    label.add_argument(
        "--nms-iou",
        type=_share,
        default=0.4,
        metavar="IOU",
        help="of two boxes of a class that overlap more, the weaker goes (default: %(default)s)",
    )
    _add_detector_options(label)

    apply = command("apply", "apply", "apply a review's decisions, or a list of changes, without running a model")
    apply.add_argument("input", type=Path, help="a run's output, or its input")
    apply.add_argument("decisions", type=Path, help="what the review page saved, or lines of a list of changes")
    apply.add_argument("--out", type=Path, required=True, help="the file or folder to write")
    apply.add_argument("--undo", action="store_true", help="give every line its old box")
    _add_format_options(apply)

    ground = command("ground", "ground", "find phrases in an image, tighten the boxes and draw them")
    ground.add_argument("image", type=Path)
    ground.add_argument("phrases", nargs="+", metavar="phrase")
    ground.add_argument("--out", type=Path, help="the picture to write (default: IMAGE_grounded.png, here)")
    _add_detector_options(ground, GROUND_DETECTORS)

    demo = command("demo", "demo", "run `ground` on a sample photo")
    demo.add_argument("--out", type=Path, default=Path("optibox_demo.png"), help="the picture (default: %(default)s)")
    _add_detector_options(demo, GROUND_DETECTORS)

    evaluate = command("eval", "evaluate", "score boxes against the truth, before and after refinement")
    evaluate.add_argument("cases", type=Path, help="boxes in any format; without --truth, native lines that hold truth")
    evaluate.add_argument("refined", type=Path, nargs="?", help="the same boxes, refined")
    evaluate.add_argument("--truth", type=Path, help="the true boxes, in any format")
    evaluate.add_argument("--json", action="store_true", help="print JSON instead of a table")
    _add_format_options(evaluate)

    finetune = command("finetune", "finetune", "teach the refiner your own labels, and write a refiner folder")
    finetune.add_argument("input", type=Path, help="true boxes, in any format that `refine` reads")
    finetune.add_argument("--out", type=Path, required=True, help="the refiner folder to create")
    finetune.add_argument("--iterations", type=_positive, help="training steps, each on 16 boxes (default: 64)")
    finetune.add_argument("--amp", action="store_true", help="train in bfloat16")
    finetune.add_argument("--model", default="default", help="the refiner to start from")
    finetune.set_defaults(full_precision=False, segmenter=None, search=False, min_gain=None)
    _add_device_option(finetune)
    _add_encoder_options(finetune)
    _add_format_options(finetune)

    export = command("export", "export", "write a refiner, with its encoders, as one ONNX file")
    export.add_argument("out", type=Path, metavar="FILE.onnx")
    export.add_argument("--batch", action="store_true", help="take a batch of images of one size")
    export.set_defaults(device="cpu", full_precision=True, segmenter=None, search=False)
    _add_model_options(export)

    for writer in (refine, label, audit, apply, ground, demo, export):
        writer.add_argument("--overwrite", action="store_true", help="replace an output that this job did not write")
    add_mm_commands(command)
    return parser


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _positive(text: str) -> int:
    if not _count(text):
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")


def _add_format_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", type=Path, help="the folder of images (default: beside the labels)")
    parser.add_argument(
        "--format",
        choices=FILE_FORMATS + ANSWER_PRESETS,
        type=str.lower,
        metavar="NAME",
        help=f"found from the content: {', '.join(FILE_FORMATS)}; needed for answers: {', '.join(ANSWER_PRESETS)}",
    )
    parser.add_argument("--annotations", type=Path, metavar="FILE", help="for COCO results, the file of their images")
    parser.add_argument("--names", type=Path, metavar="FILE", help="for YOLO, the data.yaml or classes.txt")
    parser.add_argument("--min-pixels", type=_positive, metavar="N", help="for Qwen2.5-VL, its processor's setting")
    parser.add_argument("--max-pixels", type=_positive, metavar="N", help="the same")
    parser.add_argument(
        "--exif",
        choices=("upright", "stored"),
        help="whether the boxes were drawn after a photo's EXIF rotation or before it (default: as the format implies)",
    )


def _add_refiner_options(parser: argparse.ArgumentParser) -> None:
    _add_model_options(parser)
    parser.add_argument(
        "--search", action="store_true", help="first look for each phrase's object, for boxes that may be far off"
    )
    parser.add_argument("--segmenter", metavar="FOLDER", help="a local copy of SAM 2.1, for a folder that runs it")
    _add_device_option(parser)
    parser.add_argument("--full-precision", action="store_true", help="use float32, even where bfloat16 is faster")


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="default", help="fast, default, precise, research, a folder or a Hub id")
    parser.add_argument("--steps", type=_count, help="the most steps that a box takes (default: the model's own)")
    parser.add_argument(
        "--min-gain",
        type=float,
        metavar="IOU",
        help="the IoU that a box must be expected to gain before it moves: 0.05 moves only clearly loose boxes, -1 all",
    )
    _add_encoder_options(parser)


def _add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: CUDA if present)")


def _add_encoder_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--image-encoder", metavar="FOLDER", help="a local copy of the search's image encoder")
    parser.add_argument("--phrase-encoder", metavar="FOLDER", help="a local copy of the search's phrase encoder")


def _add_detector_options(parser: argparse.ArgumentParser, kinds: str = "a Hub id or a folder") -> None:
    parser.add_argument("--detector", default=DEFAULT_DETECTOR, help=f"{kinds} (default: %(default)s)")
    _add_refiner_options(parser)
