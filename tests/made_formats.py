"""The same boxes in every format. Each writer takes a folder with images/ and returns the command's arguments."""

import json

import numpy as np
from made_data import COLOURS, loosened, scene, write_lines

NAMES = [f"{colour} block" for colour in COLOURS]
WIDTH, HEIGHT = 160, 120


def write_images(folder, count=2):
    """Returns (file name, phrase, loose box, true box) for each object. Boxes are whole pixels."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    objects = []
    for number in range(count):
        image, truths, phrases = scene(number)
        image.save(folder / f"images/{number}.png")
        boxes = loosened(truths, number).round().clip(0, [WIDTH - 1, HEIGHT - 1] * 2).astype(int)
        objects += zip([f"{number}.png"] * 2, phrases, boxes.tolist(), truths.tolist(), strict=True)
    return objects


def _by_image(objects):
    return {name: [(p, b) for own, p, b, _ in objects if own == name] for name, *_ in objects}


def _xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def _file(folder, name, content, *options):
    if name.endswith(".jsonl"):
        write_lines(folder / name, content)
    else:
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return [folder / name, "--images", folder / "images", *options]


def native(folder, objects):
    return _file(folder, "native.jsonl", [{"image": i, "phrase": p, "box": b, "mine": 1} for i, p, b, _ in objects])


def _listing(objects):
    images = [{"id": name[:-4], "file_name": name, "width": WIDTH, "height": HEIGHT} for name in _by_image(objects)]
    return {
        "info": {"by": "é"},
        "images": images,
        "categories": [{"id": 7 * i, "name": n} for i, n in enumerate(NAMES)],
    }


def _detections(objects):
    return [{"image_id": float(i[:-4]), "category_id": 7 * NAMES.index(p), "bbox": _xywh(b)} for i, p, b, _ in objects]


def coco(folder, objects):
    annotations = [{"id": 9 - i, **own, "iscrowd": 0, "mine": [1]} for i, own in enumerate(_detections(objects))]
    return _file(folder, "coco.json", {**_listing(objects), "annotations": annotations})


def coco_results(folder, objects):
    listing = _file(folder, "listing.json", _listing(objects))[0]
    return _file(
        folder, "results.json", [{**own, "score": 0.5} for own in _detections(objects)], "--annotations", listing
    )


def mdetr(folder, objects):
    size = {"width": str(WIDTH), "height": str(HEIGHT), "dataset_name": "flickr"}
    images = [{"id": n, "file_name": i, "caption": f"a {p} here", **size} for n, (i, p, *_) in enumerate(objects)]
    annotations = [
        {"id": n, "image_id": n, "category_id": 1, "bbox": _xywh(b), "tokens_positive": [[2, 2 + len(p)]]}
        for n, (_, p, b, _) in enumerate(objects)
    ]
    return _file(folder, "mdetr.json", {"images": images, "annotations": annotations})


def odvg(folder, objects):
    (first, own), *others = _by_image(objects).items()
    regions = [{"phrase": p.split(), "bbox": [b], "score": [[0.5]]} for p, b in own]
    lines = [{"filename": first, "width": WIDTH, "height": HEIGHT, "grounding": {"caption": "", "regions": regions}}]
    lines += [
        {"filename": i, "detection": {"instances": [{"category": p, "bbox": b} for p, b in o]}} for i, o in others
    ]
    return _file(folder, "labels_vg.json", "".join(json.dumps(line) + "\n" for line in lines))


def csv(folder, objects):
    rows = [f'{i},{WIDTH},{HEIGHT},{p},{",".join(map(str, b))},"=a, ""b"""\r\n' for i, p, b, _ in objects]
    return _file(folder, "table.csv", "filename,width,height,class,xmin,ymin,xmax,ymax,note\r\n" + "".join(rows))


def _centred(box):
    return ((np.array([*np.add(box[:2], box[2:]) / 2, *_xywh(box)[2:]])) / ([WIDTH, HEIGHT] * 2)).tolist()


def yolo(folder, objects):
    (folder / "labels").mkdir()
    (folder / "data.yaml").write_text(f"names: {NAMES}\n")
    for name, own in _by_image(objects).items():
        lines = [f"{NAMES.index(p)} {' '.join(map(str, _centred(b)))} 0.75\n" for p, b in own]
        (folder / f"labels/{name[:-4]}.txt").write_text("".join(lines))
    return [folder]


def voc(folder, objects):
    (folder / "Annotations").mkdir()
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    for name, own in _by_image(objects).items():
        items = [
            f"\t<object><name>{p}</name><bndbox>{corners.format(*np.add(b, 1))}</bndbox></object>\n" for p, b in own
        ]
        head = f"<filename>old.jpg</filename><!-- é --><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        text = f"<annotation>{head}\n{''.join(items)}</annotation>\n"
        (folder / f"Annotations/{name[:-4]}.xml").write_text(text, encoding="utf-8")
    return [folder / "Annotations"]


def _answers(preset, answer_of, scale=None):
    def write(folder, objects):
        def in_units(box):
            return (
                box
                if scale is None
                else (np.divide(box, [WIDTH, HEIGHT] * 2) * (scale * 2)).round().astype(int).tolist()
            )

        groups = _by_image(objects).items()
        lines = [{"image": name, "answer": answer_of([(p, in_units(b)) for p, b in own])} for name, own in groups]
        return _file(folder, "answers.jsonl", lines, "--format", preset)

    return write


def _fenced(own):
    return f"```json\n{json.dumps([{'bbox_2d': b, 'label': p} for p, b in own], indent=1)}\n```"


def _y_first(box):
    return [box[1], box[0], box[3], box[2]]


QWEN_TAGS = "<|object_ref_start|>{}<|object_ref_end|><|box_start|>({},{}),({},{})<|box_end|>"
WRITERS = {
    **{writer.__name__: writer for writer in (native, coco, coco_results, mdetr, odvg, csv, yolo, voc)},
    "qwen2": _answers("qwen2-vl", lambda own: "".join(QWEN_TAGS.format(p, *b) for p, b in own), [1000] * 2),
    "qwen2.5": _answers("qwen2.5-vl", _fenced, [168, 112]),
    "qwen3": _answers("qwen3-vl", _fenced, [1000] * 2),
    "gemini": _answers("gemini", lambda own: [{"label": p, "box_2d": _y_first(b)} for p, b in own], [1000] * 2),
    "florence": _answers(
        "florence-2", lambda own: "<s>" + "".join(p + ("<loc_{}>" * 4).format(*b) for p, b in own) + "</s>", [1000] * 2
    ),
    "florence parsed": _answers(
        "florence-2", lambda own: {"<OD>": {"bboxes": [b for _, b in own], "labels": [p for p, _ in own]}}
    ),
    "paligemma": _answers(
        "paligemma",
        lambda own: " ; ".join(("<loc{:04}>" * 4).format(*_y_first(b)) + f" {p}" for p, b in own),
        [1024] * 2,
    ),
    "dino": _answers(
        "grounding-dino", lambda own: {"boxes": [_centred(b) for _, b in own], "phrases": [p for p, _ in own]}
    ),
}
