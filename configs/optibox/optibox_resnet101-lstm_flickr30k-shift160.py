_base_ = "optibox_resnet101-lstm_flickr30k-shift80.py"

for loader in (_base_.train_dataloader, _base_.val_dataloader, _base_.test_dataloader):
    loader.dataset.pipeline[1].noises[0].pixels = 160
del loader
