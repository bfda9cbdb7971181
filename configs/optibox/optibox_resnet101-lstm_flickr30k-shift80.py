_base_ = "optibox_vgg16-lstm_flickr30k-shift80.py"

model = dict(refine_head=dict(image_encoder="timm/resnet101.tv_in1k"))
