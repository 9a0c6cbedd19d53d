"""Finding the type and the shape of each tensor."""

import onnx

from onnxruntime_ep_hexbridge._model.shapes import declared_dims
from onnxruntime_ep_hexbridge._quantize.graph import Graph, TensorType
from onnxruntime_ep_hexbridge._quantize.running import cpu_session
from onnxruntime_ep_hexbridge._quantize.storage import outline

_ELEMENTS = {f"tensor({name.lower()})": number for name, number in onnx.TensorProto.DataType.items()}


def _type_of(value: onnx.ValueInfoProto) -> TensorType:
    dims = declared_dims(value)
    shape = None if dims is None else tuple(dim if isinstance(dim, int) else None for dim in dims)
    return TensorType(value.type.tensor_type.elem_type, shape)


def infer_types(graph: Graph) -> None:
    """Fills in `graph.types`. ONNX Runtime is asked about what ONNX cannot tell, such as its own operators."""
    proto = outline(graph)
    inferred = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    typed = [value for value in (*inferred.value_info, *inferred.input, *inferred.output) if value.type.ByteSize()]
    graph.types = {value.name: _type_of(value) for value in typed}
    if unknown := [name for name in graph.producers if name not in graph.types]:
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in unknown)
        for value in cpu_session(proto.SerializeToString()).get_outputs():
            # It gives the same empty list for a scalar as for an unknown rank.
            shape = tuple(size if isinstance(size, int) else None for size in value.shape) or None
            graph.types.setdefault(value.name, TensorType(_ELEMENTS.get(value.type, 0), shape))
