"""ONNX models from their parts, and the sessions that run them."""

import numpy as np
import onnxruntime as ort
from onnx import helper


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def reads(node):
    names = [name for name in node.input if name]
    for body in (a.g for a in node.attribute if a.HasField("g")):
        own = {v.name for v in [*body.input, *body.initializer]} | {o for n in body.node for o in n.output}
        names += [name for inner in body.node for name in reads(inner) if name not in own]
    return list(dict.fromkeys(names))


def make_model(nodes, inputs, outputs, constants, opset):
    graph = helper.make_graph(nodes, "g", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def settings_for(optimise):
    settings = ort.SessionOptions()
    settings.log_severity_level = 4
    if not optimise:
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return settings


def reference(model, optimise=False):
    settings = settings_for(optimise)
    settings.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"], enable_fallback=0)


def declare(name, array, shape=()):
    return helper.make_tensor_value_info(name, code_of(array.dtype), array.shape if shape == () else shape)
