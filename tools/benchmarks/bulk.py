"""Time and peak memory of ``optibox refine --report`` as a job grows.

python tools/benchmarks/bulk.py IMAGE_FOLDER --counts 1000 10000
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from optibox_mm.formats.frames import read_geometry

COMMAND = [sys.executable, "-c", "from optibox_mm.cli import main; main()", "refine"]


def write_job(folder: Path, photos: list[Path], count: int, boxes: int) -> Path:
    """COCO annotations with random boxes, on links to the photos. No two images share a result."""
    annotations: list[dict[str, object]] = []
    images, chance = [], random.Random(0)
    for number, photo in zip(range(count), cycle(photos)):
        (folder / f"{number}.jpg").symlink_to(photo.absolute())
        width, height, _ = read_geometry(photo)
        images.append({"id": number, "file_name": f"{number}.jpg", "width": width, "height": height})
        for _ in range(boxes):
            box = [round(side * chance.uniform(0.1, 0.5), 2) for side in (width, height) * 2]
            annotations.append({"id": len(annotations), "image_id": number, "category_id": 1, "bbox": box})
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (folder / "job.json").write_text(json.dumps(content))
    return folder / "job.json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of .jpg files")
    parser.add_argument("--counts", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--boxes", type=int, default=1, help="boxes an image")
    options, for_refine = parser.parse_known_args()
    photos = sorted(options.photos.glob("*.jpg"))
    for count in options.counts:
        with tempfile.TemporaryDirectory() as name:
            job, page = write_job(Path(name), photos, count, options.boxes), Path(name, "report.html")
            start = time.perf_counter()
            process = subprocess.Popen(
                [*COMMAND, job, "--out", job.with_name("out.json"), "--report", page, *for_refine]
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit("optibox refine failed")
            seconds, report = time.perf_counter() - start, page.stat().st_size / 1e6
            print(
                f"{count} images: {seconds:.0f} s, peak memory {usage.ru_maxrss / 1e6:.2f} GB, report {report:.1f} MB"
            )


if __name__ == "__main__":
    main()
