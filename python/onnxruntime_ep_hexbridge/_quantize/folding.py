"""Taking out what needs no computing at run time: constants, known sizes, known branches and idle nodes."""

import copy
import math
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node
from onnxruntime_ep_hexbridge._quantize.running import RANDOM, running
from onnxruntime_ep_hexbridge._quantize.storage import rename_reads, with_outputs
from onnxruntime_ep_hexbridge._quantize.tensor_types import infer_types

# A constant that is computed from smaller ones is stored only up to this many elements.
MOST_GROWN_ELEMENTS = 1 << 22


def _is_idle(graph: Graph, node: Node) -> bool:
    x = node.input(0)
    if node.op == "Cast":
        return bool(node.get("to") == graph.type_of(x).element)
    if node.op == "Dropout":
        is_training = node.input(2) and np.any(graph.constants.get(node.inputs[2], True))
        return not is_training and not any(name in graph.outputs or graph.is_read(name) for name in node.outputs[1:])
    if node.op in ("Mul", "Div", "Add", "Sub"):
        neutral = node.op in ("Mul", "Div")
        return graph.number(node.inputs[1]) == neutral and graph.rank(node.inputs[1]) == 0
    return node.op == "Identity" or (node.op in ("Concat", "Sum", "Max", "Min", "Mean") and len(node.inputs) == 1)


def drop_idle_nodes(graph: Graph) -> None:
    # Bypassing a node renews its readers, so the last come first.
    for node in reversed(graph.nodes()):
        if node in graph and _is_idle(graph, node):
            graph.bypass(node, node.inputs[0])


def _known_sizes(graph: Graph, node: Node) -> object | None:
    """The value of a Shape, or of a part of one, if all its sizes are fixed."""
    whole = node if node.op == "Shape" else graph.made_by(node.input(0), "Shape")
    if not whole or (shape := graph.type_of(whole.inputs[0]).shape) is None:
        return None
    sizes = np.array([-1 if size is None else size for size in shape[whole.get("start") : whole.get("end")]], np.int64)
    if node is not whole:
        given = [graph.constants[name] for name in node.inputs[1:] if name in graph.constants]
        if len(given) < len(node.inputs) - 1:
            return None
        if node.op == "Gather" and np.all((-len(sizes) <= given[0]) & (given[0] < len(sizes))):
            sizes = sizes[given[0]]
        elif node.op == "Slice" and len(given) >= 2 and (len(given) < 4 or given[3].item() == 1):
            sizes = sizes[given[0].item() : given[1].item()]
        else:
            return None
    return None if np.any(sizes < 0) else sizes


def _make_constant(graph: Graph, node: Node, values: list[object]) -> None:
    graph.remove(node)
    graph.constants.update((name, np.asarray(value)) for name, value in zip(node.outputs, values, strict=True) if name)


def _fold_sizes(graph: Graph) -> bool:
    found = [(node, _known_sizes(graph, node)) for node in graph.nodes("Shape", "Gather", "Slice")]
    known = [(node, sizes) for node, sizes in found if sizes is not None and node.output not in graph.outputs]
    for node, sizes in known:
        _make_constant(graph, node, [sizes])
    casts = [node for node in graph.nodes("CastLike") if graph.type_of(node.inputs[1]).element]
    for node in casts:
        graph.replace(node, "Cast", node.inputs[:1], to=graph.type_of(node.inputs[1]).element)
    return bool(known or casts)


def _is_worth_storing(graph: Graph, node: Node, name: str) -> bool:
    kind = graph.type_of(name)
    sizes = [math.prod(size or 1 for size in graph.type_of(x).shape or ()) for x in (name, *node.reads)]
    is_plain = kind.element and helper.tensor_dtype_to_np_dtype(kind.element).kind in "fiub"
    return bool(is_plain) and name not in graph.outputs and sizes[0] <= max(MOST_GROWN_ELEMENTS, sum(sizes[1:]))


def _fold_values(graph: Graph, folder: Path) -> bool:
    known, nodes = set(graph.constants), []
    for node in graph.nodes():
        made = [name for name in node.outputs if name]
        is_pure = node.op not in (*RANDOM, "Dropout", "If", "Loop", "Scan")
        if is_pure and known.issuperset(node.reads) and all(_is_worth_storing(graph, node, name) for name in made):
            known.update(made)
            nodes.append(node)
    for node in nodes:
        graph.remove(node)
    needed = [name for node in nodes for name in node.outputs if graph.is_read(name)]
    if needed:
        shell = copy.deepcopy(graph.shell)
        for part in "input", "initializer":
            shell.graph.ClearField(part)
        with running(with_outputs(Graph(shell, nodes, dict(graph.constants)), needed), folder) as run:
            graph.constants.update(run({}))
    return bool(nodes)


def _fold_branches(graph: Graph) -> bool:
    """Puts the chosen branch in the place of each If whose condition is known."""
    decided = [node for node in graph.nodes("If") if node.inputs[0] in graph.constants]
    for node in decided:
        body = copy.deepcopy(node.get("then_branch" if graph.constants[node.inputs[0]].item() else "else_branch"))
        names = {tensor.name: graph.constant(tensor.name, numpy_helper.to_array(tensor)) for tensor in body.initializer}
        names |= {name: graph.fresh(name) for inner in body.node for name in inner.output if name}
        rename_reads(body, names)
        graph.remove(node)
        for inner in body.node:
            inner.output[:] = [names.get(name, name) for name in inner.output]
            inner.name = graph.fresh(f"{node.label}_{inner.name or inner.op_type}")
            graph.insert(Node.of(inner, node.place))
        for name, value in zip(node.outputs, body.output, strict=True):
            graph.insert(Node("Identity", (names.get(value.name, value.name),), (name,), place=node.place))
    return bool(decided)


def fold(graph: Graph, folder: Path) -> None:
    """Folds until nothing is left to fold, and leaves `graph.types` up to date."""
    while True:
        infer_types(graph)
        drop_idle_nodes(graph)
        changes = [_fold_sizes(graph), _fold_values(graph, folder), _fold_branches(graph)]
        graph.drop_unread()
        if not any(changes):
            return
