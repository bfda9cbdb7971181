# With --amp, this config made the second run of the shipped close-up, starting from the first.
_base_ = "edge-refine_close-up.py"

model = dict(refine_head=dict(start_from=dict(close_up="default")))

coco, flickr = _base_.train_dataloader.dataset.datasets
# A large object in a small copy still fills the crop.
small_copies = dict(coco, times=2, dataset=dict(coco.dataset, ann_file="coco/instances_train_lowres.json"))
# Unlike noise, a detector errs where the picture is in doubt. tools/make_judge_cases.py --close-up writes the file.
detected = dict(
    coco,
    dataset=dict(
        coco.dataset, type="BoxFileDataset", ann_file="cases/coco_train.detected.jsonl", data_prefix=dict(img="")
    ),
)
train_dataloader = dict(dataset=dict(datasets=[dict(coco, times=2), small_copies, detected, flickr]))
del coco, flickr, small_copies, detected

randomness = dict(seed=1)
train_cfg = dict(max_iters=5000)
optim_wrapper = dict(optimizer=dict(lr=1.5e-4))
