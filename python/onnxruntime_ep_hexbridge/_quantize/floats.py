"""Which nodes stay in float, as far as the graph's structure and the ranges tell."""

import enum
from collections.abc import Callable, Container, Iterable, Mapping

import onnx

from onnxruntime_ep_hexbridge._quantize.graph import SIZE_READERS, Graph, Node
from onnxruntime_ep_hexbridge._quantize.masks import mask_nodes
from onnxruntime_ep_hexbridge._quantize.operators import ACTIVATIONS, LAYERS, NORMS, Interval, data_slots, keeps_range
from onnxruntime_ep_hexbridge._quantize.running import RANDOM


class Why(enum.Enum):
    """Why a node stays in float. The value is what the user reads."""

    FRONT_END = "a front end, which needs the whole range of a spectrum"
    WIDE_RANGE = "their values span more than 16 bits can hold"
    SQUARES = "a norm that is spelled out, and sums squares"
    EXACT = "they compute indices, flags or angles"
    SIZES = "their results are rounded to the size of another tensor, as durations are in speech"
    MIXED_OUTPUT = "they join parts of very different sizes into an output"
    BODY = "the bodies of If, Loop and Scan are not quantised"
    NO_FORM = "these operators have no quantised form"


Floats = dict[Node, Why]
# The smallest part of a joined output may lose this factor of its resolution.
MOST_MIXED = 16
_ROUNDING = ("Ceil", "Floor", "Round")
_STEPPED = (*_ROUNDING, "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mod", "Range")
_SUMS = ("ReduceMean", "ReduceSum")
_SUMS_OF_SQUARES = ("ReduceL2", "ReduceSumSquare")


def _downstream(
    graph: Graph, starts: Callable[[Node], bool], given: Iterable[str] = (), stops: Container[str] = ()
) -> set[str]:
    """The tensors whose values depend on those that are given, or on a node that `starts` picks, short of `stops`."""
    found = set(given)
    for node in graph.nodes():
        if starts(node) or (node.op not in SIZE_READERS and found.intersection(node.reads)):
            found.update(name for name in node.outputs if name and name not in stops)
    return found


def _upstream(graph: Graph, names: Iterable[str], stops: Container[str] = ()) -> list[Node]:
    """The nodes on whose values these tensors depend, short of those that make `stops`."""
    wanted, found = set(names), []
    for node in reversed(graph.nodes()):
        if node.op not in SIZE_READERS and any(name in wanted and name not in stops for name in node.outputs):
            found.append(node)
            wanted.update(node.reads)
    return found


def live_tensors(graph: Graph) -> set[str]:
    """Those that depend on the values of the inputs, and not only on their sizes."""
    return _downstream(graph, lambda node: node.op in RANDOM, graph.inputs)


def learned_tensors(graph: Graph) -> set[str]:
    """The floats that come after a layer or a table of embeddings, and have not been whole numbers since."""
    live = live_tensors(graph)

    def has_weights(node: Node) -> bool:
        weights = graph.constants.get(node.input(node.op != "Gather"))
        is_layer = node.op in (*LAYERS, "MatMul", "Gather") and node.output in live and graph.is_float(node.output)
        # A product with one row only spreads each position over some frequencies.
        return is_layer and weights is not None and weights.ndim > 1 and (len(weights) > 1 or weights.ndim > 2)

    whole = {name for name, node in graph.producers.items() if node.op in _ROUNDING or not graph.is_float(name)}
    return _downstream(graph, has_weights, stops=whole)


def exact_nodes(graph: Graph) -> set[Node]:
    """The arithmetic that leads from inputs, sizes or whole numbers straight to an index, a flag or an angle."""
    learned, needed = learned_tensors(graph), list[str]()
    # Whether a flag is zero survives any rounding, and a chip without floats needs its masks in integers.
    flags = {node for node in mask_nodes(graph) if node.op == "Cast" and node.get("to") == onnx.TensorProto.BOOL}
    for node in (node for node in graph.nodes() if node not in flags):
        to_whole = node.op == "Cast" and node.get("to") not in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
        if to_whole or node.op in _STEPPED:
            needed += node.inputs
        needed += node.outputs if node.op in ("Sin", "Cos") else node.inputs[1:] if node.op == "Resize" else ()
    return set(_upstream(graph, filter(graph.is_float, needed), stops=learned))


def _deciding_sizes(graph: Graph) -> list[Node]:
    """The nodes up to a value that is rounded to a size, where any error may change the shape of an output."""
    sizes = [name for node in graph.nodes("Range", "ConstantOfShape") for name in node.inputs]
    sizes += [node.inputs[1] for node in graph.nodes("Expand", "Reshape", "Tile")]
    return _upstream(graph, [n.output for n in _upstream(graph, sizes) if n.op in _ROUNDING])


def _is_square(graph: Graph, node: Node) -> bool:
    is_power = node.op == "Pow" and graph.number(node.inputs[1]) == 2
    return is_power or (node.op == "Mul" and node.inputs[0] == node.inputs[1])


def _makes_spectrum(graph: Graph, node: Node) -> bool:
    """Whether the node is a Fourier transform, or adds the squares of real and imaginary parts."""
    makers = [graph.producers.get(name) for name in node.inputs]
    return node.op in ("DFT", "STFT") or (node.op == "Add" and all(n and _is_square(graph, n) for n in makers))


def _front_end(graph: Graph) -> list[Node]:
    """The nodes up to the root of a spectrum, or the logarithm of any energy, which no activation comes before."""
    deep = _downstream(graph, lambda node: node.op in (*ACTIVATIONS, *NORMS, "GRU", "LSTM", "PRelu"))
    spectra = _downstream(graph, lambda node: _makes_spectrum(graph, node))
    energies = _downstream(graph, lambda node: _is_square(graph, node) or node.op in ("Abs", *_SUMS_OF_SQUARES))
    ends = []
    for node in graph.nodes("Log", "Pow", "ReduceL2", "Sqrt"):
        x, is_root = node.inputs[0], node.op != "Pow" or 0 < (graph.number(node.inputs[1]) or 1) < 1
        if x not in deep and (x in energies if node.op == "Log" else x in spectra and is_root):
            ends.append(node.output)
    return _upstream(graph, ends)


def _spelled_norms(graph: Graph, live: set[str]) -> list[Node]:
    """Each sum of squares, with what follows it up to the node that applies it to other data."""
    found, sums = [], set()
    for node in graph.nodes():
        square = graph.producers.get(node.input(0))
        if node.op in _SUMS and square and _is_square(graph, square):
            found += [square, node]
            sums.add(node.output)
        elif node.op in _SUMS_OF_SQUARES:
            sums.add(node.output)
        elif sums.intersection(node.inputs) and node.op not in (*LAYERS, *SIZE_READERS, *ACTIVATIONS, "Concat"):
            found.append(node)
            if sums.issuperset(live.intersection(node.inputs)):
                sums.add(node.output)
    return found


def structural_floats(graph: Graph) -> Floats:
    """The nodes that compute floats from the inputs, and must not or cannot do so in integers."""
    live = live_tensors(graph)
    floats = {
        node: Why.BODY if node.op in ("If", "Loop", "Scan") else Why.NO_FORM
        for node in graph.nodes()
        if not data_slots(graph, node) and node.op != "Cast"
    }
    floats |= dict.fromkeys(_spelled_norms(graph, live), Why.SQUARES)
    floats |= dict.fromkeys(exact_nodes(graph), Why.EXACT)
    floats |= dict.fromkeys(_deciding_sizes(graph), Why.SIZES)
    floats |= dict.fromkeys(_front_end(graph), Why.FRONT_END)
    computes = {node for node in floats if any(name in live and graph.is_float(name) for name in node.outputs)}
    return {node: why for node, why in floats.items() if node in computes}


def mixed_outputs(graph: Graph, ranges: Mapping[str, Interval]) -> Floats:
    """The Concat nodes that put such things as boxes and their scores into one output.

    One range would erase the scores, and the output as a whole would not show it.
    """
    floats: Floats = {}

    def visit(name: str) -> bool:
        while (node := graph.producers.get(name)) and keeps_range(graph, node):
            name = node.inputs[0]
        if not node or node.op != "Concat":
            return False
        spans = [high - low for low, high in (ranges[part] for part in node.inputs if part in ranges) if high > low]
        holds_mixed = [visit(part) for part in node.inputs]
        if any(holds_mixed) or (spans and max(spans) > MOST_MIXED * min(spans)):
            floats[node] = Why.MIXED_OUTPUT
        return node in floats

    for output in graph.outputs:
        visit(output)
    return floats


def quantized_nodes(graph: Graph, floats: Floats) -> set[Node]:
    """The nodes that get a quantised form. One that only moves values goes with its neighbours."""
    live = live_tensors(graph)
    able = [node for node in graph.nodes() if node not in floats and data_slots(graph, node)]
    chosen: set[Node] = set()
    for node in able:
        if graph.producers.get(node.inputs[0]) in chosen if keeps_range(graph, node) else node.output in live:
            chosen.add(node)
    for node in reversed(able):
        readers = [reader for name in node.outputs if graph.is_float(name) for reader in graph.readers(name)]
        is_output = any(name in graph.outputs for name in node.outputs)
        is_lookup = node.op == "Gather" and node.inputs[0] in graph.constants and node.output in live
        if (keeps_range(graph, node) and readers and not is_output and chosen.issuperset(readers)) or is_lookup:
            chosen.add(node)
    return chosen
