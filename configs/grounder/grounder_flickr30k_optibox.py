# The thesis trains its head behind a finished GroundeR. Give that checkpoint as load_from.
_base_ = "grounder_flickr30k.py"

model = dict(
    _delete_=True,
    type="RefinedDetector",
    detector={{_base_.model}},
    backbone={},  # init_detector reads this key
    refine_head=dict(type="OptiBoxHead", feature_channels=256, phrase_encoder="work_dirs/lstm_flickr30k", steps=1),
    top_k=None,
    min_score=0.0,
    feature_level=2,
    feature_side=38,
)
optim_wrapper = dict(optimizer=dict(lr=1e-4, weight_decay=0.0))
param_scheduler = []
