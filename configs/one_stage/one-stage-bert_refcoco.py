_base_ = "../_base_/paper_grounder.py"

model = dict(
    fusion=dict(type="OneStageFusionNeck", in_channels=[1024, 512, 256]),
    bbox_head=dict(
        type="YOLOGroundingHead", anchors=[_base_.yolo_anchors[:3], _base_.yolo_anchors[3:6], _base_.yolo_anchors[6:]]
    ),
)
train_dataloader = dict(batch_size=32)
auto_scale_lr = dict(enable=False, base_batch_size=32)
# The rate reaches zero at end - 1, so this is (1 - epoch / 100) ** 0.9.
param_scheduler = [dict(type="PolyLR", power=0.9, end=101)]
