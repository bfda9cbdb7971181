# The same network on a schedule that two cores can run.
_base_ = "edge-refine_default.py"

model = dict(refine_head=dict(train_steps=2, feature_cache="work_dirs/feature_cache"))

# Without random windows an image has only two looks, plain and mirrored, so its cached features are used again.
datasets = [
    dict(dataset, pipeline=[step for step in dataset.pipeline if step.type != "RandomWindow"])
    for dataset in _base_.train_dataloader.dataset.datasets
]
train_dataloader = dict(
    batch_size=4, num_workers=0, persistent_workers=False, pin_memory=False, dataset=dict(datasets=datasets)
)

train_cfg = dict(max_iters=2000, val_interval=1000)
optim_wrapper = dict(optimizer=dict(lr=1e-3), paramwise_cfg=dict(custom_keys=dict(crop_encoder=dict(lr_mult=0.2))))
auto_scale_lr = dict(base_batch_size=4)
default_hooks = dict(checkpoint=dict(interval=50), logger=dict(interval=50))
