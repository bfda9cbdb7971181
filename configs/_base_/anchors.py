# Widths and heights for a 416 px input, largest first. The papers use YOLOv3's own for all but Flickr30k.
yolo_anchors = [(373, 326), (156, 198), (116, 90), (59, 119), (62, 45), (30, 61), (33, 23), (16, 30), (10, 13)]
flickr_anchors = [(352, 294), (369, 169), (209, 263), (204, 132), (124, 205), (82, 121), (137, 71), (55, 58), (29, 26)]
