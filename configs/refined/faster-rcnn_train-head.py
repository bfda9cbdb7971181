# Tune the shipped head on a frozen detector's own boxes. Give the detector's checkpoint as load_from.
_base_ = "faster-rcnn_refined.py"

train_cfg = dict(max_epochs=1)
optim_wrapper = dict(
    _delete_=True,
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.02),
    clip_grad=dict(max_norm=3.0),
)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=True, convert_to_iter_based=True, T_max=1, end=1)]
