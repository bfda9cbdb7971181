# Give the Flickr30k checkpoint as load_from.
_base_ = "../resc/resc-small_refcoco.py"

model = dict(fusion=dict(_delete_=True, type="OneStageFusionNeck", in_channels=[768], channels=128))
