_base_ = "resc-base_refcoco.py"

train_dataloader = dict(dataset=dict(ann_file="resc/referit/referit_train.pth", data_prefix=dict(img="referit/images")))
val_dataloader = dict(dataset=dict(ann_file="resc/referit/referit_val.pth", data_prefix=dict(img="referit/images")))
test_dataloader = dict(dataset=dict(ann_file="resc/referit/referit_test.pth", data_prefix=dict(img="referit/images")))
