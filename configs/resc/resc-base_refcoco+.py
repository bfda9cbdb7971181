_base_ = "resc-base_refcoco.py"

train_dataloader = dict(dataset=dict(ann_file="resc/unc+/unc+_train.pth"))
val_dataloader = dict(dataset=dict(ann_file="resc/unc+/unc+_val.pth"))
test_dataloader = dict(dataset=dict(ann_file="resc/unc+/unc+_testA.pth"))
