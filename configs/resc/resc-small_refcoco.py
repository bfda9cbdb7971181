# Tunes the Flickr30k model on a few RefCOCO phrases. Give its checkpoint as load_from.
_base_ = "resc-small_flickr30k.py"

refcoco = dict(type="ODVGPhraseDataset", data_prefix=dict(img="coco/images"))
train_dataloader = dict(batch_size=16, dataset=dict(refcoco, ann_file="refcoco/refcoco_all_train.jsonl"))
val_dataloader = dict(dataset=dict(refcoco, ann_file="refcoco/refcoco_unc_val.jsonl"))
test_dataloader = dict(dataset=dict(refcoco, ann_file="refcoco/refcoco_unc_testA.jsonl"))
del refcoco
val_evaluator = dict(protocol=None, length_bins=(2, 3, 5))
test_evaluator = val_evaluator

train_cfg = dict(max_iters=800, val_interval=400)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
