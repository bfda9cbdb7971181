# The thesis's joint training: its head reads the grounder's maps, joins after 4 epochs and iterates after 8.
_base_ = "one-stage-lstm_flickr30k.py"

model = dict(
    _delete_=True,
    type="RefinedDetector",
    detector={{_base_.model}},
    backbone={},  # init_detector reads this key
    refine_head=dict(type="OptiBoxHead", feature_channels=512, phrase_encoder="work_dirs/lstm_flickr30k", steps=2),
    top_k=None,
    min_score=0.0,
    freeze_detector=False,
    feature_level=1,
    feature_side=16,
)
custom_hooks = [dict(type="VocabularyHook"), dict(type="RefineStepsHook", start_epoch=4, multi_step_epoch=8)]
# Rotation and shear would teach the head loose boxes.
_base_.train_dataloader.dataset.pipeline[4].update(degrees=0.0, shear=0.0)
