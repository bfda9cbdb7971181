"""``optibox demo``"""

from argparse import Namespace
from importlib.resources import files
from pathlib import Path

from optibox_mm.cli import ground

# Eileen Collins, photographed by NASA; public domain.
PHOTO = "astronaut.png"
PHRASES = ["an astronaut", "a black helmet", "a model of a space shuttle", "an American flag"]


def run(options: Namespace) -> None:
    ground.run(Namespace(**vars(options), image=Path(str(files("skimage") / "data" / PHOTO)), phrases=PHRASES))
