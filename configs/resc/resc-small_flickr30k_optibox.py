# The thesis's head on the frozen grounder's own map. Give the grounder's checkpoint as load_from.
_base_ = "resc-small_flickr30k.py"

model = dict(
    _delete_=True,
    type="RefinedDetector",
    detector={{_base_.model}},
    backbone={},  # init_detector reads this key
    refine_head=dict(
        type="OptiBoxHead",
        feature_channels=768,
        phrase_encoder="sentence-transformers/all-MiniLM-L6-v2",
        roi_size=4,
        width=256,
        steps=1,
    ),
    top_k=None,
    min_score=0.0,
    feature_level=0,
    feature_side=16,
)
train_cfg = dict(max_iters=1500, val_interval=1500)
optim_wrapper = dict(optimizer=dict(lr=3e-4))
