# Teaches the search when to stop, on images that it never saw. tools/make_judge_cases.py writes the cases.
_base_ = "../_base_/runtime.py"

model = dict(
    type="BoxRefiner",
    refine_head=dict(
        type="EdgeRefineHead",
        stopper=True,
        settled_iou=1.0,
        start_from=dict(search="default"),
        train_only="stopper",
        feature_cache="work_dirs/feature_cache",
    ),
)

# Nothing is random, so what the frozen parts make of each item is cached.
train_dataloader = dict(
    batch_size=24,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(
        type="ConcatDataset",
        datasets=[
            dict(
                type="BoxFileDataset",
                data_root="{{$OPTIBOX_DATA:data}}",
                ann_file=f"cases/judge/{name}.jsonl",
                pipeline=[dict(type="LoadRGBImage"), dict(type="PackRefineInputs")],
            )
            for name in ("coco.detected", "flickr30k.detected", "coco.moved", "flickr30k.moved")
        ],
    ),
)
val_cfg = None
val_evaluator = None
test_cfg = None
test_evaluator = None

train_cfg = dict(type="IterBasedTrainLoop", max_iters=300)
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="AdamW", lr=1e-2, weight_decay=0.05), clip_grad=dict(max_norm=3.0)
)
param_scheduler = [dict(type="PolyLR", by_epoch=False)]
default_hooks = dict(
    checkpoint=dict(by_epoch=False, interval=100),
    logger=dict(type="LoggerHook", log_metric_by_epoch=False, interval=50),
)
log_processor = dict(by_epoch=False, window_size=50)
