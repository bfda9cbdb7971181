"""Generated scenes, whose truth is exact: turned copies of photos, pasted objects and drawn ones."""

import multiprocessing
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from canvas import CANVAS_SIDE, Canvas, Pixels, Scene, filled, outlined_scene, photographed
from numpy.random import Generator
from numpy.typing import NDArray
from shapes import SHAPES, clouds, decorated, slab, writing
from sources import DOMAINS, SMALLEST_SIDE, Photo, Thing, box_around

KINDS = {"turned": 0.45, "pasted": 0.22, "drawn": 0.33}
SMALLEST_PASTED = 40


class Studio:
    """Scene ``number`` is always the same. The first are the photos as they are."""

    def __init__(self, photos: list[Photo]) -> None:
        self.photos = [photo for photo in photos if photo.things]
        self.sharp = [photo for photo in self.photos if photo.source != "coco_lowres"]

    def scene(self, number: int) -> Scene:
        if number < len(self.photos):
            return outlined_scene(self.photos[number].path.read_bytes(), self.photos[number].things)
        random = np.random.default_rng(number)
        return getattr(self, random.choice(list(KINDS), p=list(KINDS.values())))(random)

    def turned(self, random: Generator) -> Scene:
        """Smaller, and turned: by any angle where outlines give the new boxes, and else by quarter turns."""
        photo, pixels = self._photo(random)
        has_no_up, is_oblique = photo.source in DOMAINS or random.random() < 0.2, random.random() < 0.55
        angle = 90 * random.integers(4) * has_no_up + is_oblique * random.uniform(-1, 1) * (45 if has_no_up else 25)
        size, scale = np.array(pixels.shape[1::-1]), min(1, random.uniform(240, 520) / max(pixels.shape))
        small = cv2.resize(pixels, (size * scale).round().astype(int).tolist(), interpolation=cv2.INTER_AREA)
        side = max(small.shape[:2])
        move = cv2.getRotationMatrix2D((np.array(small.shape[1::-1]) - 1) / 2, float(angle), 1)
        move[:, 2] += (side - np.array(small.shape[1::-1])) / 2
        things = []
        for thing in photo.things:
            outline = thing.outline or [np.reshape(thing.box, (2, 2))]
            extent = outline if is_oblique else [np.reshape(thing.box, (2, 2))]
            outline, extent = (
                [(points * small.shape[1::-1] / size - 0.5) @ move[:, :2].T + move[:, 2] + 0.5 for points in polygons]
                for polygons in (outline, extent)
            )
            box = np.array(box_around(extent))
            is_whole = box.min() >= 0 and box.max() <= side and min(box[2:] - box[:2]) >= 2 * SMALLEST_SIDE
            if is_whole and (thing.outline or not is_oblique):
                things.append(Thing(tuple(box), thing.phrase, outline if thing.outline else [], "turned"))
        picture = cv2.warpAffine(small, move, (side, side), borderValue=random.integers(256, size=3).tolist())
        return outlined_scene(photographed(picture, random, 0.2), things)

    def pasted(self, random: Generator) -> Scene:
        canvas = Canvas(self._texture(random, CANVAS_SIDE, CANVAS_SIDE))
        for _ in range(random.integers(2, 5)):
            photo, pixels = self._photo(random)
            large = [
                thing
                for thing in photo.things
                if thing.outline and min(np.diff(np.reshape(thing.box, (2, 2)), axis=0)[0]) > SMALLEST_PASTED
            ]
            if large:
                thing = large[random.integers(len(large))]
                x1, y1, x2, y2 = np.clip(thing.box, 0, None).astype(int)
                colours = pixels[y1:y2, x1:x2]
                mask = filled([polygon - (x1 + 0.5, y1 + 0.5) for polygon in thing.outline], *colours.shape[1::-1])
                _lay_crowd(canvas, colours, mask, random, turn=random.choice([0, 15, 180]), phrase=thing.phrase)
        return canvas.scene("pasted", random, 0.3)

    def drawn(self, random: Generator) -> Scene:
        is_plain = random.random() < 0.55
        whole = CANVAS_SIDE, CANVAS_SIDE
        canvas = Canvas(clouds(random, whole, random.exponential(8)) if is_plain else self._texture(random, *whole))
        for _ in range(random.integers(1, 5)):
            shape = list(SHAPES)[random.choice(len(SHAPES), p=list(SHAPES.values()))]
            mask = shape(random)
            if shape is not writing:
                mask = cv2.resize(mask, None, fx=1, fy=np.exp(-abs(random.normal(0, 0.45))).clip(0.15))
            if shape is not writing and random.random() < 0.35:
                colours = self._texture(random, *mask.shape)
            else:
                colours = clouds(random, mask.shape, random.exponential(12))
            is_upright = random.random() < (0.8 if shape in (slab, writing) else 0.3)
            is_faint = is_plain and random.random() < 0.3
            _lay_crowd(
                canvas,
                colours if shape is writing else decorated(colours, mask, random),
                mask,
                random,
                turn=random.choice([0, 4]) if is_upright else 180,
                phrase="text" if shape is writing else None,
                opacity=random.uniform(0.25, 0.7) if is_faint else 1.0,
            )
        return canvas.scene("drawn", random, 0.5)

    def _photo(self, random: Generator) -> tuple[Photo, Pixels]:
        photo = self.sharp[random.integers(len(self.sharp))]
        return photo, np.asarray(cv2.imread(str(photo.path)))

    def _texture(self, random: Generator, height: int, width: int) -> Pixels:
        pixels = self._photo(random)[1]
        size = np.ceil(np.array(pixels.shape[:2]) * random.uniform(0.15, 1)).astype(int)
        y, x = random.integers(0, pixels.shape[:2] - size + 1)
        return cv2.resize(pixels[y : y + size[0], x : x + size[1]], (width, height))


def _lay_crowd(
    canvas: Canvas,
    colours: Pixels,
    mask: Pixels,
    random: Generator,
    *,
    turn: float,
    phrase: str | None,
    opacity: float = 1.0,
) -> None:
    """Copies of one object, in rows as on a shelf or heaped as cells are. ``turn`` bounds their angles, in degrees."""
    length, softness = np.exp(random.uniform(np.log(24), np.log(480))), random.choice([0, 1, 1, 2, 4])
    if random.random() < 0.5 and phrase is None:
        colours, mask = np.ascontiguousarray(colours.swapaxes(0, 1)), np.ascontiguousarray(mask.T)
    x, y, width, height = cv2.boundingRect(mask)
    if not width:
        return
    extent = np.array([width, height]) * min(3, length / max(width, height))
    layer = np.dstack([colours, mask])[y : y + height, x : x + width]
    method = cv2.INTER_AREA if extent[0] < width else cv2.INTER_LINEAR
    layer = cv2.resize(layer, np.ceil(extent).astype(int).tolist(), interpolation=method)
    for centre in _centres(extent, random):
        scale = np.exp(random.normal(0, 0.05 if turn < 90 else 0.15))
        side = int(scale * np.hypot(*extent)) + 12
        move = cv2.getRotationMatrix2D(extent / 2, random.uniform(-turn, turn), scale)
        move[:, 2] += side / 2 - extent / 2
        tinted = cv2.multiply(layer[..., :3], (*np.exp(random.normal(0, 0.08) + random.normal(0, 0.04, 3)), 1))
        moved = cv2.warpAffine(tinted, move, (side, side), borderMode=cv2.BORDER_REPLICATE)
        moved_mask = cv2.warpAffine(layer[..., 3], move, (side, side))
        canvas.lay(moved, moved_mask, centre, softness=min(softness, length / 30), opacity=opacity, phrase=phrase)


def _centres(extent: NDArray[np.floating], random: Generator) -> NDArray[np.floating]:
    middle, most = random.uniform(0.15, 0.85, 2) * CANVAS_SIDE, int(np.clip(CANVAS_SIDE / extent.max(), 1, 4))
    if random.random() < 0.4:
        counts = random.integers(1, (most + 3, most)) if most > 1 else np.array([random.integers(1, 4), 1])
        places = np.indices(tuple(counts)).reshape(2, -1).T - (counts - 1) / 2
        return middle + extent * (places * random.uniform(0.92, 1.35, 2) + random.normal(0, 0.03, places.shape))
    return middle + extent.max() * random.normal(0, 1.1, (random.integers(1, 3 * most), 2))


def made_scenes(photos: list[Photo], generated: int) -> Iterator[Scene]:
    """The photos and ``generated`` more scenes, made on every core."""
    studio = Studio(photos)
    with multiprocessing.Pool(initializer=_start_worker, initargs=[studio]) as pool:
        yield from (scene for scene in pool.imap(_scene, range(len(studio.photos) + generated), 16) if scene.things)


_worker: dict[str, Any] = {}


def _start_worker(studio: Studio) -> None:
    cv2.setNumThreads(0)
    _worker["studio"] = studio


def _scene(number: int) -> Scene:
    return _worker["studio"].scene(number)
