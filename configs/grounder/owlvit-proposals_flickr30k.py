# Writes GroundeR's proposals: python tools/test.py THIS_FILE. OWL-ViT is asked for a fixed list of everyday things.
_base_ = "../_base_/runtime.py"

model = dict(
    type="HFGrounder", name="google/owlvit-base-patch32", template="a photo of a {}", min_score=0.003, max_boxes=1000
)
things = """person, man, woman, child, group of people, crowd, shirt, jacket, pants, dress, hat, helmet, glasses, shoe,
hair, face, hand, dog, horse, bicycle, car, boat, ball, guitar, table, chair, bench, building, wall, street, sidewalk,
grass, field, water, beach, snow, tree, sky, rock, sign, food, bag, window, stage, toy, tool"""
flickr = dict(
    type="Flickr30kEntitiesDataset",
    data_root="{{$OPTIBOX_DATA:data}}",
    data_prefix=dict(img="flickr30k/images"),
    metainfo=dict(classes=[thing.strip() for thing in things.split(",")]),
    test_mode=True,
    pipeline=[dict(type="LoadImageFromFile"), dict(type="PackDetInputs", meta_keys=("img_path", "ori_shape"))],
)
test_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="ConcatDataset",
        datasets=[
            dict(flickr, ann_file="flickr30k/train.txt"),
            dict(flickr, ann_file="flickr30k/val.txt"),
            dict(flickr, ann_file="flickr30k/test.txt"),
        ],
    ),
)
test_evaluator = dict(type="ProposalWriter", file="work_dirs/flickr30k_proposals.jsonl")
val_cfg = None
val_evaluator = None
visualizer = dict(type="DetLocalVisualizer", name="visualizer")
del things, flickr
