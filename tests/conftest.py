import functools
import string

import pytest
import torch
import transformers
from hypothesis import settings
from made_detectors import save_detector

from optibox_mm import Refiner
from optibox_mm.refiner.edge.network import EdgeRefiner, EdgeSettings
from optibox_mm.refiner.optibox import OptiBox, OptiBoxSettings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
TINY_TRANSFORMER = dict(hidden_size=16, num_hidden_layers=2, num_attention_heads=2)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    return request.param


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """Small random builds of the real encoder classes, as settings."""
    image, phrase = tmp_path_factory.mktemp("image_encoder"), tmp_path_factory.mktemp("phrase_encoder")
    torch.manual_seed(0)
    transformers.Dinov2Model(transformers.Dinov2Config(image_size=56, **TINY_TRANSFORMER)).save_pretrained(image)
    # BERT's own places for the special tokens and the punctuation, which Grounding DINO relies on.
    words = [f"[unused{number}]" for number in range(1030)]
    words[0], words[100:104], words[1012], words[1029] = "[PAD]", ["[UNK]", "[CLS]", "[SEP]", "[MASK]"], ".", "?"
    words += ["red", "green", "blue", "block", "hot", "dog", *string.ascii_lowercase]
    words += [f"##{letter}" for letter in string.ascii_lowercase]
    (phrase / "vocab.txt").write_text("\n".join(words))
    config = transformers.BertConfig(vocab_size=len(words), intermediate_size=32, **TINY_TRANSFORMER)
    transformers.BertModel(config).save_pretrained(phrase)
    transformers.AutoTokenizer.from_pretrained(phrase).save_pretrained(phrase)
    return dict(image_encoder=str(image), image_size=56, image_layers=[1, 2], phrase_encoder=str(phrase))


@pytest.fixture(scope="session")
def edge_settings(encoders):
    return dict(encoders, crop_encoder="test_resnet", crop_encoder_init=None, crop_size=65, width=16, blocks=1)


@pytest.fixture(scope="session")
def edge_folder(edge_settings, tmp_path_factory):
    """A random refiner whose boxes depend strongly on the pixels and the phrase, unlike a freshly built one's."""
    torch.manual_seed(0)
    network = EdgeRefiner(EdgeSettings(**edge_settings))
    with torch.no_grad():
        network.look.edges.extremes.weight.mul_(60)
        network.look.edges.prior.weight.normal_(std=0.3)
    folder = tmp_path_factory.mktemp("refiners") / "edge"
    Refiner(network).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def optibox_folder(encoders, tmp_path_factory):
    torch.manual_seed(0)
    network = OptiBox(OptiBoxSettings(**encoders, width=32))
    with torch.no_grad():
        torch.nn.init.kaiming_normal_(network.shared.weight)
    folder = tmp_path_factory.mktemp("refiners") / "optibox"
    Refiner(network).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session", params=["edge_folder", "optibox_folder"])
def any_folder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def refiner(any_folder):
    return Refiner.from_pretrained(any_folder, device="cpu")


@pytest.fixture(scope="session")
def zero_shot_folder(encoders, tmp_path_factory):
    """Builds a small random OWL-ViT, OWLv2 or Grounding DINO, and returns its folder."""
    return functools.cache(lambda kind: save_detector(kind, tmp_path_factory.mktemp(kind), encoders["phrase_encoder"]))
