"""Pascal VOC folders: an XML file for each image. Pixels count from 1."""

from pathlib import Path, PureWindowsPath
from typing import Any

from lxml import etree

from optibox_mm.formats.document import Entry, stated_size
from optibox_mm.formats.fields import Box, checked_box, checked_phrase, rounded, whole
from optibox_mm.formats.label_folders import FolderDocument

CORNERS = ("xmin", "ymin", "xmax", "ymax")


class VocDocument(FolderDocument):
    def read_files(self) -> None:
        for file in self.files:
            if file.suffix.lower() == ".xml":
                with self.problems.noted(file, "a VOC annotation"):
                    self._read_file(file)

    def _read_file(self, file: Path) -> None:
        root = _parsed(self.content_of(file))
        if root.tag != "annotation":
            raise ValueError(f"it starts with <{root.tag}>")
        # The file's own name comes first: <filename> is often left over from before a renaming.
        image, size = self.image_of(file, [PureWindowsPath(root.findtext("filename", "").strip()).stem]), _size_of(root)
        for position, own in enumerate(root.iterfind("object")):
            with self.problems.noted(place := f"{file}: object {position + 1}", "an object with a bndbox"):
                if own.find("bndbox") is None:
                    self.passed["objects without a bndbox"] += 1
                    continue
                x1, y1, x2, y2 = checked_box([own.findtext(f"bndbox/{corner}") for corner in CORNERS], "bndbox")
                phrase, box = checked_phrase(own.findtext("name")), (x1 - 1, y1 - 1, x2 - 1, y2 - 1)
                self.entries.append(Entry(place, image, phrase, box, (file, position), stated_size=size))

    def rewritten(self, content: bytes, boxes: dict[int, Box]) -> bytes:
        root = _parsed(content)
        objects, limits = root.findall("object"), (_size_of(root) or (float("inf"),) * 2) * 2
        for position, box in boxes.items():
            corners = [objects[position].find(f"bndbox/{corner}") for corner in CORNERS]
            # Many readers take only integers, so a file that had them keeps them.
            is_whole = all(corner.text.strip().lstrip("-").isdigit() for corner in corners)
            for corner, value, limit in zip(corners, whole(box) if is_whole else box, limits, strict=True):
                corner.text = str(min(value + 1, limit) if is_whole else rounded([min(value + 1, limit)])[0])
        tree = root.getroottree()
        has_declaration = tree.docinfo.standalone is not None
        ending = b"\n" if content.endswith(b"\n") and tree.docinfo.encoding.upper() != "UTF-16" else b""
        return etree.tostring(tree, encoding=tree.docinfo.encoding, xml_declaration=has_declaration) + ending


def _parsed(content: bytes) -> Any:
    # Entities stay as they are written, so a file can neither pull in another nor blow up.
    return etree.fromstring(content, etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False))


def _size_of(root: Any) -> tuple[int, int] | None:
    return stated_size(root.findtext("size/width"), root.findtext("size/height"))
