_base_ = "resc-large_refcoco.py"

train_dataloader = dict(dataset=dict(ann_file="resc/gref_umd/gref_umd_train.pth"))
val_dataloader = dict(dataset=dict(ann_file="resc/gref_umd/gref_umd_val.pth"))
test_dataloader = dict(dataset=dict(ann_file="resc/gref_umd/gref_umd_test.pth"))
