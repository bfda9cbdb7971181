# Test it with the bare grounder's checkpoint.
_base_ = "grounder-small_flickr30k.py"

model = dict(
    _delete_=True,
    type="RefinedDetector",
    detector={{_base_.model}},
    backbone={},  # init_detector reads this key
    # More and gentler steps than by default, chosen on the validation split.
    refine_head=dict(type="EdgeRefineHead", pretrained="default", steps=8, settled_iou=0.9, sharpness=0.5),
    top_k=None,
    min_score=0.0,
)
