"""Small random builds of transformers' zero-shot detectors."""

import json
import string

import torch
import transformers as hf

LAYERS = dict(hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)


def save_detector(kind, folder, bert_folder):
    torch.manual_seed(0)
    model, processor = _grounding_dino(bert_folder) if kind == "grounding-dino" else _owl(kind, folder)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def _owl(kind, folder):
    letters = string.ascii_lowercase
    tokens = ["!", *letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    tokenizer = hf.CLIPTokenizerFast.from_pretrained(folder, pad_token="!", model_max_length=16)
    family = {"owlvit": "OwlViT", "owlv2": "Owlv2"}[kind]
    config = getattr(hf, f"{family}Config")(
        text_config=dict(LAYERS, vocab_size=len(tokens), bos_token_id=len(tokens) - 2, eos_token_id=len(tokens) - 1),
        vision_config=dict(LAYERS, image_size=64, patch_size=16),
        projection_dim=16,
    )
    model = getattr(hf, f"{family}ForObjectDetection")(config)
    # transformers' own initialisation saturates these heads.
    for weight in (*model.box_head.parameters(), *model.class_head.parameters()):
        torch.nn.init.normal_(weight, std=0.15)
    images = getattr(hf, f"{family}ImageProcessor")(size=dict(height=64, width=64))
    return model, getattr(hf, f"{family}Processor")(image_processor=images, tokenizer=tokenizer)


def _grounding_dino(bert_folder):
    backbone = hf.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4])
    config = hf.GroundingDinoConfig(
        backbone_config=backbone,
        text_config=hf.AutoConfig.from_pretrained(bert_folder).to_dict(),
        **dict(d_model=32, num_queries=12, max_text_len=12, encoder_layers=1, decoder_layers=2),
        **dict(encoder_ffn_dim=16, decoder_ffn_dim=16, encoder_attention_heads=2, decoder_attention_heads=2),
    )
    images = hf.GroundingDinoImageProcessor(size=dict(shortest_edge=96, longest_edge=128))
    processor = hf.GroundingDinoProcessor(
        image_processor=images, tokenizer=hf.AutoTokenizer.from_pretrained(bert_folder)
    )
    return hf.GroundingDinoForObjectDetection(config), processor
