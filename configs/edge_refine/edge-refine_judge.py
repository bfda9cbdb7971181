# Teaches the judge of all three presets, on the stopper's images. With --amp, this config made the shipped folder.
_base_ = "edge-refine_stopper.py"

model = dict(
    refine_head=dict(
        close_up=True,
        judge=True,
        company=True,
        segmenter="facebook/sam2.1-hiera-tiny",
        start_from=dict(close_up="default", stopper="default"),
        train_only="judge",
    )
)

# How often each kind of box occurs is the judge's prior: more true boxes make it slower to move any.
train_dataloader = dict(
    dataset=dict(
        datasets=[
            dict(
                type="RepeatDataset",
                times=times,
                dataset=dict(_base_.train_dataloader.dataset.datasets[0], ann_file=f"cases/judge/{name}.jsonl"),
            )
            for name, times in {
                "coco.detected": 16,
                "flickr30k.detected": 8,
                "coco.true": 4,
                "flickr30k.true": 4,
                "coco.misnamed": 4,
                "flickr30k.misnamed": 4,
                "coco.moved": 1,
                "flickr30k.moved": 8,
            }.items()
        ]
    )
)
train_cfg = dict(max_iters=900)
optim_wrapper = dict(optimizer=dict(lr=5e-3))
