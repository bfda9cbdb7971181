"""Joins the traced stages with a loop over the boxes, so that any number of them fits in the same memory."""

import logging
import warnings
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import onnx
import torch
from onnx import TensorProto, compose, helper
from torch import Tensor, nn
from torch.utils._pytree import tree_structure

from optibox_mm import __version__
from optibox_mm.nn.language.text import MAX_PHRASE_TOKENS
from optibox_mm.refiner.export.stages import BoxStage, ImageStage, check_exportable
from optibox_mm.refiner.export.storage import store_compactly

OPSET = 18
Shape = list[str | int]
INPUTS: dict[str, tuple[int, Shape]] = {
    "image": (TensorProto.UINT8, ["height", "width", 3]),
    "boxes": (TensorProto.FLOAT, ["count", 4]),
    "input_ids": (TensorProto.INT64, ["count", "tokens"]),
    "attention_mask": (TensorProto.INT64, ["count", "tokens"]),
}
OUTPUTS: dict[str, Shape] = {"refined_boxes": ["count", 4], "quality": ["count"]}


@torch.no_grad()
def onnx_model(network: Any, *, is_batched: bool = False) -> onnx.ModelProto:
    """``network`` is on the processor. The tokenizer is in the model's metadata, as the JSON that tokenizers reads."""
    check_exportable(network)
    image, tokens = torch.zeros(1100, 1500, 3, dtype=torch.uint8), torch.ones(1, 7, dtype=torch.long)
    once = compose.add_prefix(_traced(ImageStage(network), [image], [[0, 1]]), "image/")
    shared = ImageStage(network)(image)
    # Only a table of pixels has a first side above 1 that differs between images.
    free = [[0] if tensor.dtype == torch.uint8 else [] for tensor in shared]
    one_box = [torch.tensor([[10.0, 10, 90, 90]]), tokens, tokens.clone()]
    each = _traced(
        BoxStage(network, tree_structure(ImageStage(network).context(image))),
        [*one_box, *shared],
        [[], [1], [1], *free],
    )

    outputs = list(OUTPUTS)[: len(each.graph.output)]
    nodes = [
        helper.make_node("Identity", ["image"], [once.graph.input[0].name]),
        *once.graph.node,
        *_loop("box", "boxes", _box_picks(each.graph, once.graph), each.graph, outputs),
    ]
    graph = helper.make_graph(
        nodes,
        "optibox",
        [helper.make_tensor_value_info(name, *kind) for name, kind in INPUTS.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, OUTPUTS[name]) for name in outputs],
        once.graph.initializer,
    )
    model = helper.make_model(
        _for_each_image(graph) if is_batched else graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=once.ir_version,
    )
    model.producer_name, model.producer_version = "optibox_mm", __version__
    tokenizer = network.phrase_encoder.tokenizer
    tokenizer = deepcopy(getattr(tokenizer, "backend_tokenizer", tokenizer))
    tokenizer.enable_truncation(MAX_PHRASE_TOKENS)
    tokenizer.enable_padding(pad_id=getattr(network.phrase_encoder.tokenizer, "pad_token_id", 0))
    helper.set_model_props(model, {"tokenizer": tokenizer.to_str()})
    return model


def _traced(stage: nn.Module, inputs: Sequence[Tensor], free_axes: list[list[int]]) -> onnx.ModelProto:
    shapes = torch.export.ShapesCollection()
    for tensor, axes in zip(inputs, free_axes, strict=True):
        shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.export.export(stage.eval(), tuple(inputs), dynamic_shapes=shapes, strict=False)
        exported: Any = torch.onnx.export(program, opset_version=OPSET, verbose=False)
    _tidy(exported.model.graph)
    store_compactly((model := exported.model_proto).graph)
    return model


def _tidy(graph: Any) -> None:
    for node in graph.all_nodes():
        # They hold stack traces, with this machine's paths.
        node.metadata_props.clear()
    # ONNX Runtime warns of the constants that a branch leaves unused, and of its shapes, which may be the example's.
    used = {value for node in graph.all_nodes() for value in node.inputs}
    for name in [name for name, constant in graph.initializers.items() if constant not in used]:
        del graph.initializers[name]
    for value in (value for branch in graph.subgraphs() for node in branch for value in node.outputs):
        if not value.is_graph_output():
            value.shape = None


def _for_each_image(single: onnx.GraphProto) -> onnx.GraphProto:
    """Gives every input and output a first axis, of images. Their names gain the prefix ``batch_``."""
    inputs, outputs = ([value.name for value in values] for values in (single.input, single.output))
    picks = [helper.make_node("Gather", [f"batch_{name}", "image_number"], [name]) for name in inputs]
    return helper.make_graph(
        _loop("image", "batch_boxes", picks, single, [f"batch_{name}" for name in outputs]),
        single.name,
        [
            helper.make_tensor_value_info(f"batch_{name}", INPUTS[name][0], ["images", *INPUTS[name][1]])
            for name in inputs
        ],
        [
            helper.make_tensor_value_info(f"batch_{name}", TensorProto.FLOAT, ["images", *OUTPUTS[name]])
            for name in outputs
        ],
    )


def _box_picks(each: onnx.GraphProto, once: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Feeds the box stage one row of each of the model's inputs, and the image stage's results."""
    names = [value.name for value in each.input]
    rows, shared = dict(zip(list(INPUTS)[1:], names, strict=False)), names[3:]
    return [
        helper.make_node("Constant", [], ["first_axis"], value_ints=[0]),
        helper.make_node("Unsqueeze", ["box_number", "first_axis"], ["box_numbers"]),
        *(helper.make_node("Gather", [whole, "box_numbers"], [name]) for whole, name in rows.items()),
        *(helper.make_node("Identity", [value.name], [name]) for value, name in zip(once.output, shared, strict=True)),
    ]


def _loop(
    item: str, counted: str, picks: list[onnx.NodeProto], body: onnx.GraphProto, outputs: list[str]
) -> list[onnx.NodeProto]:
    """Runs ``body`` for each row of ``counted``, and stacks its results. ``picks`` read ``ITEM_number``."""
    number = helper.make_tensor_value_info(f"{item}_number", TensorProto.INT64, [])
    before, after = (helper.make_tensor_value_info(f"{item}_{name}", TensorProto.BOOL, []) for name in ("due", "next"))
    nodes = [helper.make_node("Identity", [before.name], [after.name]), *picks, *body.node]
    graph = helper.make_graph(nodes, f"each_{item}", [number, before], [after, *body.output], body.initializer)
    return [
        helper.make_node("Shape", [counted], [f"{item}_counts"], end=1),
        helper.make_node("Squeeze", [f"{item}_counts"], [f"{item}_count"]),
        helper.make_node("Loop", [f"{item}_count", ""], outputs, body=graph),
    ]
