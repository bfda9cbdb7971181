# The thesis's joint schedule: its head reads the detector's own maps, joins after 4 epochs and iterates after 8.
_base_ = "yolov3_refined.py"

model = dict(
    freeze_detector=False,
    feature_level=1,
    refine_head=dict(_delete_=True, type="OptiBoxHead", feature_channels=256),
)
custom_hooks = [dict(type="RefineStepsHook", start_epoch=4, multi_step_epoch=8)]
