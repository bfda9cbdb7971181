_base_ = "../_base_/paper_grounder.py"

model = dict(
    fusion=dict(type="SubQueryModulationNeck", in_channels=256, rounds=3),
    bbox_head=dict(type="YOLOGroundingHead", anchors=[_base_.yolo_anchors]),
)
train_dataloader = dict(batch_size=8)
auto_scale_lr = dict(enable=False, base_batch_size=8)
param_scheduler = [dict(type="StepLR", step_size=10, gamma=0.5)]
