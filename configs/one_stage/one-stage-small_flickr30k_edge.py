_base_ = "../resc/resc-small_flickr30k_edge.py"

model = dict(detector=dict(fusion=dict(_delete_=True, type="OneStageFusionNeck", in_channels=[768], channels=128)))
