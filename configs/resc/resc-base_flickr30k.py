_base_ = "resc-base_refcoco.py"

model = dict(bbox_head=dict(anchors=[_base_.flickr_anchors]))
train_dataloader = dict(dataset=dict(ann_file="resc/flickr/flickr_train.pth", data_prefix=dict(img="flickr30k/images")))
val_dataloader = dict(dataset=dict(ann_file="resc/flickr/flickr_val.pth", data_prefix=dict(img="flickr30k/images")))
test_dataloader = dict(dataset=dict(ann_file="resc/flickr/flickr_test.pth", data_prefix=dict(img="flickr30k/images")))
val_evaluator = dict(protocol="merged-box")
test_evaluator = val_evaluator
default_hooks = dict(checkpoint=dict(save_best="merged-box/Acc@0.5"))
