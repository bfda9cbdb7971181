# With --amp, this config made the first run of the shipped close-up.
_base_ = ["../_base_/runtime.py"]

model = dict(
    type="BoxRefiner",
    refine_head=dict(type="EdgeRefineHead", close_up=True, start_from=dict(search="default"), train_only="close_up"),
)

data_root = "{{$OPTIBOX_DATA:data}}"
# The search has gone before, so these boxes are near their truth.
noise = dict(
    type="PerturbBoxes",
    noises=[
        dict(type="ReplayedErrors", file=data_root + "/cases/coco_train.owlvit.jsonl", min_iou=0.55, weight=0.55),
        dict(type="EdgeJitter", spread=(0.01, 0.07), weight=0.45),
    ],
)
common = dict(
    data_root=data_root,
    max_boxes=4,
    # Left out so that the gain on unseen objects can be measured.
    without_words=["umbrella", "parasol", "bench", "kite", "suitcase", "luggage", "pizza", "cake", "sheep", "bowl"],
    pipeline=[
        dict(type="LoadRGBImage"),
        dict(type="SampleBoxes", count=4, repeats=4),
        noise,
        dict(type="RandomWindow", prob=0.25),
        dict(type="FlipWithPhrases"),
        dict(type="CorruptPhrases"),
        dict(type="PackRefineInputs"),
    ],
)
coco = dict(common, type="CocoPhraseDataset", ann_file="coco/instances_train.json", data_prefix=dict(img="coco/images"))
flickr = dict(
    common, type="Flickr30kEntitiesDataset", ann_file="flickr30k/train.txt", data_prefix=dict(img="flickr30k/images")
)
train_dataloader = dict(
    batch_size=8,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(
        type="ConcatDataset", datasets=[dict(type="RepeatDataset", times=3, dataset=dict(coco, set_aside=0.05)), flickr]
    ),
)
del data_root, noise, common, coco, flickr
val_cfg = None
val_evaluator = None
test_cfg = None
test_evaluator = None

train_cfg = dict(type="IterBasedTrainLoop", max_iters=4000)
optim_wrapper = dict(
    type="OptimWrapper",
    constructor="MergedGroupsConstructor",
    optimizer=dict(
        type="AdamW", lr=2e-4, betas=(0.9, 0.98), weight_decay=0.05, fused=__import__("torch").__version__ >= "2.4"
    ),
    paramwise_cfg=dict(
        custom_keys={
            "close_up.stages": dict(lr_mult=0.35),
            "close_up.reader": dict(lr_mult=10),
            "close_up.prior": dict(lr_mult=10, decay_mult=0.0),
        },
        flat_decay_mult=0.0,
    ),
    clip_grad=dict(max_norm=3.0),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=40),
    dict(type="PolyLR", by_epoch=False),
]
default_hooks = dict(
    checkpoint=dict(by_epoch=False, interval=250),
    logger=dict(type="LoggerHook", log_metric_by_epoch=False, interval=25),
)
log_processor = dict(by_epoch=False, window_size=25)
