"""Saying what a step of a profile does, from the ONNX nodes behind it and the operators that they became."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from onnxruntime_ep_hexbridge._runner.reports import Report

# A step that does the work of several nodes is counted under the first of these that it has.
_HEAVY = ("Softmax", "Attention", "Conv", "MatMul", "Gemm", "LSTM", "GRU", "Norm", "Pool", "Resize", "Reduce", "Gather")
# Next come all other operators, and then these, which say little of a formula.
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Identity")
# These give a step its name only if it does nothing else.
_LIGHT = ("QuantizeLinear", "DequantizeLinear", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Cast")
_PRODUCTS = ("Conv", "MatMul", "Gemm", "FullyConnected")
# QNN's operators that stand for a formula which exporters spell out in several nodes.
_FORMULAS = ("Gelu", "HardSwish", "Prelu", "Softmax", "LogSoftmax", "Norm")
MOST_PARTS = 4


def _rank(op_type: str) -> int:
    usual = len(_HEAVY) + (op_type in _ARITHMETIC) + 2 * (op_type in _LIGHT)
    return next((rank for rank, word in enumerate(_HEAVY) if word in op_type), usual)


def is_product(op_type: str) -> bool:
    return op_type != "Convert" and any(word in op_type for word in _PRODUCTS)


class NodeFacts:
    """What a session's report and its op trace tell of the nodes that the provider took."""

    def __init__(self, report: Report, trace: dict[str, Any]) -> None:
        nodes = [(number, node) for number, one in enumerate(report["partitions"]) for node in one["nodes"]]
        self.partition_of: dict[str, int] = {node["name"]: number for number, node in nodes}
        self.op_types: dict[str, str] = {node["name"]: node["op_type"] for _, node in nodes}
        writers = {output: node["name"] for _, node in nodes for output in node["outputs"]}
        self.readers: dict[str, list[str]] = defaultdict(list)
        for _, node in nodes:
            for writer in filter(None, map(writers.get, node["inputs"])):
                self.readers[writer].append(node["name"])
        # The types of the QNN operators that some nodes became, in order. A later graph has replaced an earlier one.
        self.lowered: dict[tuple[str, ...], list[str]] = {}
        for graph in trace["subgraph_traces"]:
            own = defaultdict(list)
            for operator in graph["op_mappings"]:
                own[tuple(operator["onnx_nodes"])].append(operator["qnn_op_type"])
            self.lowered |= own
        self._formula_of = {
            name: formula
            for names, types in self.lowered.items()
            if len(workers := [name for name in names if self.op_types.get(name) not in _LIGHT]) > 1
            for formula in types
            if formula.endswith(_FORMULAS)
            for name in workers
            if not is_product(self.op_types.get(name, ""))
        }

    def _part(self, name: str) -> str:
        return self._formula_of.get(name) or self.op_types.get(name, "?")

    def describe(self, nodes: Iterable[str], is_copy: bool = False) -> tuple[str, str, str]:
        """The node that a step mainly serves, the operator that it counts under, and all that it does.

        The last is such as "MatMul + Add + Gelu".
        """
        parts = {name: self._part(name) for name in nodes}
        main = min(parts, key=lambda name: _rank(parts[name]))
        if is_copy and _rank(parts[main]) < len(_HEAVY):
            return main, "(data movement)", "(data movement)"
        if {"Softmax", "MatMul"} <= set(parts.values()):
            return main, "Attention", "Attention"
        work = list(dict.fromkeys(part for part in parts.values() if part not in _LIGHT)) or [parts[main]]
        shown = sorted(work, key=_rank)[:MOST_PARTS]
        does = " + ".join([part for part in work if part in shown] + ["..."] * (len(work) > MOST_PARTS))
        return main, parts[main], does
