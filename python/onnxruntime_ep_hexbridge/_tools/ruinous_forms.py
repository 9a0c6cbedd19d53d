"""The quantised forms that the NPU takes, and then runs at a far higher cost than floats."""

import math
from collections.abc import Iterator
from typing import Any

import onnx

from onnxruntime_ep_hexbridge._model.models import graphs_of

_AGAIN = "Quantise the float model again with `hexbridge quantize`, which"
_NORMS = ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
_WIDE = (onnx.TensorProto.INT16, onnx.TensorProto.UINT16)


def _risk(kind: str, node: onnx.NodeProto, text: str, remedy: str) -> dict[str, Any]:
    return {"kind": kind, "nodes": [node.name or f"{node.op_type}_{node.output[0]}"], "text": text, "remedy": remedy}


def ruinous_forms(proto: onnx.ModelProto) -> Iterator[dict[str, Any]]:
    """Risks, in the form of the report's."""
    graphs = list(graphs_of(proto.graph))
    nodes = [node for graph in graphs for node in graph.node if node.output]
    makers = {name: node for node in nodes for name in node.output}
    stored = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
    stored |= {node.output[0]: node.attribute[0].t for node in nodes if node.op_type == "Constant" and node.attribute}
    fixed = set(stored)
    for node in nodes:
        if node.input and fixed.issuperset(filter(None, node.input)):
            fixed.update(node.output)

    def made_by(name: str, op_type: str) -> onnx.NodeProto | None:
        return makers[name] if name in makers and makers[name].op_type == op_type else None

    def has_16_bits(dequantize: onnx.NodeProto) -> bool:
        """Its levels tell, or its zero point if the levels are computed."""
        return any(name in stored and stored[name].data_type in _WIDE for name in dequantize.input)

    for node in (node for node in nodes if len(node.input) > 1 and node.input[0] not in fixed):
        x, second = node.input[:2]
        starts = node.op_type == "QuantizeLinear" or (
            node.op_type == "DequantizeLinear" and not made_by(x, "QuantizeLinear")
        )
        if starts and second in stored and (scales := math.prod(stored[second].dims)) > 1:
            text = (
                f"{x} has {scales:,} scales. The NPU has no such activations, so they are spelled out in arithmetic, "
            )
            text += "which can cost tens of times the cycles of fp16."
            yield _risk("per_channel_activation", node, text, f"{_AGAIN} gives each activation one scale.")
        elif node.op_type in _NORMS and (gamma := made_by(second, "DequantizeLinear")) and has_16_bits(gamma):
            text = "Its gamma has 16 bits, so the norm runs in float, which can undo the whole gain of quantising."
            yield _risk("wide_norm_weights", node, text, f"{_AGAIN} stores gamma in 8 bits.")
