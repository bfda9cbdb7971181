_base_ = "resc-base_refcoco.py"

model = dict(
    neck=dict(num_scales=2),
    fusion=dict(in_channels=512, conv_lstm=True),
)
_base_.train_dataloader.dataset.pipeline[3].size = 512
_base_.val_dataloader.dataset.pipeline[1].size = 512
_base_.test_dataloader.dataset.pipeline[1].size = 512
