"""Whether a model is one that can be quantised, and reading it."""

from collections.abc import Collection

import numpy as np
import onnx

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.model_files import is_context_model
from onnxruntime_ep_hexbridge._model.models import Model, graphs_of
from onnxruntime_ep_hexbridge._notices import note
from onnxruntime_ep_hexbridge._quantize.graph import Graph
from onnxruntime_ep_hexbridge._quantize.storage import read_graph
from onnxruntime_ep_hexbridge._text import count, some

# The names of the operators on quantised tensors, in the standard and in ONNX Runtime, hold one of these.
_MARKS = (
    "uantize",
    "QLinear",
    "Integer",
    "NBits",
    "Bnb4",
    "FpQ4",
    "QGemm",
    "QAttention",
    "QEmbed",
    "QMoE",
    "QOrdered",
)


def expect_float(model: Model) -> None:
    if is_context_model(model.proto):
        raise UsageError(f"{model.name} is a context model, whose layers are compiled away. Give the original model.")
    roots = [model.proto.graph, *(onnx.GraphProto(node=function.node) for function in model.proto.functions)]
    ops = {node.op_type for root in roots for graph in graphs_of(root) for node in graph.node}
    ops -= {function.name for function in model.proto.functions}
    if found := sorted(op for op in ops if any(mark in op for mark in _MARKS)):
        raise UsageError(
            f"{model.name} is quantised already: it has {some(found, 3)}. Give the float model that it was made from."
        )


def read_original(model: Model, fed: Collection[str]) -> Graph:
    graph, frozen = read_graph(model, fed)
    if frozen:
        note(f"The model lists {count(len(frozen), 'weight')} among its inputs. They become constants.")
    for name, array in graph.constants.items():
        if array.dtype.kind == "f" and array.ndim and np.isnan(array.max(initial=0)):
            raise UsageError(f"the weights {name} of {model.name} hold NaN")
    return graph
