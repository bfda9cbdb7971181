"""The command's arguments."""

import argparse
from pathlib import Path

from optibox_mm import __version__

DEFAULT_DETECTOR = "google/owlvit-base-patch32"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="optibox", description="Tighten a detector's boxes.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(module=module)
        return subparser

    refine = command("refine", "refine", "tighten the boxes in a file")
    refine.add_argument("input", type=Path, help="JSON Lines with image, box and, optionally, phrase")
    refine.add_argument("--images", type=Path, help="the folder that image names start from (default: INPUT's)")
    refine.add_argument("--out", type=Path, required=True, help="the file to write")
    _add_refiner_options(refine)

    ground = command("ground", "ground", "find phrases in an image, tighten the boxes and draw them")
    ground.add_argument("image", type=Path)
    ground.add_argument("phrases", nargs="+", metavar="phrase")
    ground.add_argument("--out", type=Path, help="the picture to write (default: IMAGE_grounded.png, here)")
    _add_detector_options(ground)

    demo = command("demo", "demo", "run `ground` on a sample photo")
    demo.add_argument("--out", type=Path, default=Path("optibox_demo.png"), help="the picture (default: %(default)s)")
    _add_detector_options(demo)

    evaluate = command("eval", "evaluate", "score boxes against the truth, before and after refinement")
    evaluate.add_argument("cases", type=Path, help="JSON Lines with box and truth, or the refined copy of such a file")
    evaluate.add_argument("refined", type=Path, nargs="?", help="the same lines in the same order, refined")
    evaluate.add_argument("--json", action="store_true", help="print JSON instead of a table")

    pack = command("pack", "pack", "turn a training checkpoint into a refiner folder, or an LSTM folder")
    pack.add_argument("checkpoint", type=Path)
    pack.add_argument("folder", type=Path, help="the folder to create")
    pack.add_argument("--half", action="store_true", help="store float16 weights, at half the size")

    command("doctor", "doctor", "list the installed versions, and the mend for each known clash")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _add_refiner_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="default", help="a preset, a refiner folder or a Hub id")
    parser.add_argument("--steps", type=_count, help="the most steps that a box takes (default: the model's own)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: CUDA if present)")
    parser.add_argument("--image-encoder", metavar="FOLDER", help="a local copy of the model's image encoder")
    parser.add_argument("--phrase-encoder", metavar="FOLDER", help="a local copy of the model's phrase encoder")


def _add_detector_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--detector", default=DEFAULT_DETECTOR, help="a Hub id or a folder (default: %(default)s)")
    _add_refiner_options(parser)
