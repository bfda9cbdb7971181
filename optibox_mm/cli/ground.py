"""``optibox ground``"""

import json
import sys
from argparse import Namespace
from pathlib import Path

from PIL import Image

from optibox_mm.cli.refining import load_refiner, refined_lines
from optibox_mm.drawing.comparison import draw_comparison
from optibox_mm.errors import InputError
from optibox_mm.files import check_output, written_whole
from optibox_mm.formats.images import load_image
from optibox_mm.formats.native import parse_record


def run(options: Namespace) -> None:
    out = options.out or Path(f"{options.image.stem}_grounded.png")
    check_output(out, inputs=[options.image])
    if Image.registered_extensions().get(out.suffix.lower()) not in ("PNG", "JPEG", "WEBP"):
        raise InputError(f"{out} must end in .png, .jpg or .webp")
    pixels = load_image(options.image)

    from optibox_mm.grounding.zero_shot import ZeroShotDetector

    print("Loading the models; the first run downloads them", file=sys.stderr)
    refiner = load_refiner(options)
    found = ZeroShotDetector(options.detector).to(refiner.network.device)(pixels, options.phrases)
    scores, best = found.scores.max(0)
    records = []
    for phrase, box, score in zip(options.phrases, found.boxes[best].tolist(), scores.tolist(), strict=True):
        fields = {"image": str(options.image), "phrase": phrase, "box": [round(value, 2) for value in box]}
        records.append(parse_record(phrase, {**fields, "score": round(score, 3)}))
    lines = refined_lines(refiner, pixels, records, options.steps)

    before, after = ([line[key] for line in lines] for key in ("input_box", "box"))
    with written_whole(out) as scratch:
        draw_comparison(pixels, before, after, [record.phrase or "" for record in records]).save(scratch)
    print(*map(json.dumps, lines), sep="\n")
    print(f"Wrote {out}", file=sys.stderr)
