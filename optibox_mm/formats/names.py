"""The names of the formats. This file imports nothing, so that the command's help is instant."""

FILE_FORMATS = ("native", "coco", "coco-results", "mdetr", "odvg", "csv", "yolo", "voc")
ANSWER_PRESETS = ("qwen2-vl", "qwen2.5-vl", "qwen3-vl", "florence-2", "paligemma", "gemini", "grounding-dino")
