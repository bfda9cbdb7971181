_base_ = "../resc/resc_scenes.py"

model = dict(fusion=dict(_delete_=True, type="OneStageFusionNeck", in_channels=[64], channels=96, dropout=0.0))
