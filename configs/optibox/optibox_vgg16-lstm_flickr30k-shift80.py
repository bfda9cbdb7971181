# The LSTM folder comes from configs/language.
_base_ = "optibox_vgg16-bert_flickr30k-shift80.py"

model = dict(refine_head=dict(phrase_encoder="work_dirs/lstm_flickr30k"))
