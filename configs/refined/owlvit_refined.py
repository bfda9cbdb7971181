_base_ = "owlvit.py"

model = dict(
    _delete_=True,
    type="RefinedDetector",
    detector={{_base_.model}},
    backbone={},  # init_detector reads this key
    refine_head=dict(type="EdgeRefineHead", pretrained="default"),
)
