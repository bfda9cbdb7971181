"""Data that the tests make for themselves."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

ROOT = Path(__file__).resolve().parents[1]
COLOURS = {"red": (220, 40, 40), "green": (40, 190, 70), "blue": (50, 70, 230)}


def scene(seed, size=(160, 120)):
    """Two coloured blocks on a noisy ground: the image, their boxes and their phrases."""
    random = np.random.default_rng(seed)
    width, height = size
    image = Image.fromarray(random.integers(110, 140, (height, width, 3), dtype=np.uint8))
    boxes, phrases = [], []
    for half, colour in enumerate(random.permutation(list(COLOURS))[:2]):
        x1, x2 = (int(width * (half + share) / 2) for share in (random.uniform(0.1, 0.3), random.uniform(0.7, 0.9)))
        y1, y2 = (int(height * share) for share in (random.uniform(0.1, 0.35), random.uniform(0.65, 0.9)))
        ImageDraw.Draw(image).rectangle((x1, y1, x2 - 1, y2 - 1), COLOURS[colour])
        boxes.append([x1, y1, x2, y2])
        phrases.append(f"{colour} block")
    return image, np.array(boxes, float), phrases


def loosened(boxes, seed=0, spread=0.15):
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return boxes + sides * np.random.default_rng(seed).uniform(-spread, spread, boxes.shape)


def crowded_scene(seed, size=(160, 120)):
    """A scene with six loose boxes for each of its blocks."""
    image, truths, phrases = scene(seed, size)
    return image, loosened(np.tile(truths, (6, 1)), seed, 0.1), phrases * 6


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write_cases(folder, count, name="cases.jsonl", first=0):
    """A native file with loose boxes and their truth, and its images."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    lines = []
    for seed in range(first, first + count):
        image, truths, phrases = scene(seed)
        image.save(folder / f"images/{seed}.png")
        for phrase, box, truth in zip(phrases, loosened(truths, seed).round(2).tolist(), truths.tolist(), strict=True):
            lines.append({"image": f"images/{seed}.png", "phrase": phrase, "box": box, "truth": truth})
    return write_lines(folder / name, lines)


def write_coco(folder, count, name="instances.json", first=0):
    """COCO annotations of the same images as `write_cases`."""
    lines = read_lines(write_cases(folder, count, f"{Path(name).stem}.jsonl", first))
    files = list(dict.fromkeys(line["image"] for line in lines))
    names = [f"{colour} block" for colour in COLOURS]
    annotations = []
    for number, line in enumerate(lines, 1):
        x1, y1, x2, y2 = line["truth"]
        ids = {"id": number, "image_id": files.index(line["image"]), "category_id": names.index(line["phrase"]) + 1}
        annotations.append({**ids, "bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0})
    document = {
        "info": {},
        "images": [{"id": i, "file_name": file, "width": 160, "height": 120} for i, file in enumerate(files)],
        "categories": [{"id": i, "name": name} for i, name in enumerate(names, 1)],
        "annotations": annotations,
    }
    (folder / name).write_text(json.dumps(document))
    return folder / name


def python(*arguments, **options):
    """Run Python, and return its output or fail with it."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout[-3000:], done.stderr[-3000:])
    return done.stdout
