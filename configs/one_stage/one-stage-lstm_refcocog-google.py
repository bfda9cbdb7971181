# This partition has no test split.
_base_ = "one-stage-lstm_refcoco.py"

train_dataloader = dict(dataset=dict(ann_file="resc/gref/gref_train.pth"))
val_dataloader = dict(dataset=dict(ann_file="resc/gref/gref_val.pth"))
test_dataloader = dict(dataset=dict(ann_file="resc/gref/gref_val.pth"))
