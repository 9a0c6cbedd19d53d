"""The graph of a seed, with the ways in which it is opened and fed."""

from functools import partial

import numpy as np

from .builder import F16, I64, Builder, Skip
from .families import FAMILIES
from .models import declare, make_model, reads
from .noise import disturbed


class Case:
    """A model, how to open it, and what to feed it."""

    def __init__(self, seed, target, family=None):
        g = self.g = Builder(seed, target)
        chosen = g.pick(
            "images", "images", "images", "tokens", "tokens", "tokens", "moves", "moves", "integers", "control"
        )
        self.family, self.target = family or chosen, target
        if self.family == "large":
            g.most = 2**21
        if self.family in ("images", "tokens", "moves", "large") and g.chance(0.4):
            g.quant = g.pick(np.uint8, np.uint8, np.int8, *[np.uint16, np.uint16, np.int16] * (g.opset >= 21))
        elif g.chance(0.08):
            g.float = F16
        x = g.input(self.first_input())
        g.pool.append(g.qdq(x) if g.quant else x)
        wanted = g.between(3, 25) * (2 if g.quant else 1)
        for _ in range(60):
            if len(g.nodes) >= wanted:
                break
            mark = len(g.nodes)
            try:
                g.pool.append(g.pick(*FAMILIES[self.family])(g, g.pool[-1] if g.chance(0.8) else g.pick(*g.pool)))
            except Skip:
                del g.nodes[mark:]
        made = [name for node in g.nodes for name in node.output]
        used = {name for node in g.nodes for name in reads(node)}
        ends = [name for name in g.pool if name in made and name not in used]
        self.outputs = list(dict.fromkeys(ends + [g.pick(*made) for _ in range(g.pick(0, 0, 1, 2) if made else 0)]))
        self.cuts, self.optimise, self.options = set(), g.chance(0.5), {}
        if target == "npu-on-cpu":
            self.options["npu_rewrites"] = "1"
        self.sizes, self.resized, self.overrides = [None], None, {}
        if g.chance(0.3) and g.shape(x):
            self.resized = g.pick(*g.shape(x)[:1] * 2, *g.shape(x))
            self.sizes += [self.resized + 1, g.pick(0, 1, 2 * self.resized), None][: 1 if target != "cpu" else 3]
        if g.chance(0.1):
            floats = [name for name in g.constants if name in g.values and g.values[name].dtype.kind == "f"]
            floats = [name for name in floats if g.values[name].ndim > 1 and np.isfinite(g.values[name]).all()]
            self.overrides = {name: -g.values[name] for name in floats[:1]}
        if g.nodes and g.chance(0.15):
            self.options["keep_on_cpu"] = g.pick(*g.nodes).op_type
        self.saved = self.resized is None and not self.overrides and g.chance(0.1)  # runs from a context model

    def first_input(self):
        g = self.g
        batch = g.pick(1, 1, 1, 2, 3)
        if self.family == "images":
            side = partial(g.pick, 1, 2, 4, 5, 6, 7, 8, 9, 12, 13, 16)
            shape = [batch, g.pick(1, 2, 3, 4, 8, 9, 12, 16, 17, 32, 36), side(), side()]
            stem, row = (
                [1, g.pick(1, 3, 3, 4), g.pick(32, 33, 36, 48), g.pick(32, 32, 35, 64)],
                [batch, shape[1], g.between(30, 140)],
            )
            shape = g.pick(*[shape] * 6, stem, stem, row, row, [1, 4, 3, side(), 5])
        elif self.family == "large":
            shape = [g.pick(1, 1, 2), g.pick(3, 8, 16, 24, 32), g.between(60, 130), g.between(60, 130)]
        elif self.family == "tokens":
            shape = [batch, g.pick(1, 2, 3, 5, 16, 17, 32, 33, 49, 64, 70), g.pick(1, 3, 8, 12, 16, 33, 64)]
            shape = g.pick(*[shape] * 5, shape[1:], [2, *shape])
        else:
            shape = [
                g.pick(1, 1, 2, 3, 4, 5, 6, 8) if g.chance(0.99) else 0 for _ in range(g.pick(1, 2, 3, 3, 4, 4, 5))
            ]
        if self.family == "integers":
            return g.integers(shape, g.pick(I64, I64, I64, np.int32, np.int32, np.uint8, np.int8))
        return g.normal(*shape)

    def build(self):
        """The nodes that the outputs need, up to the cuts, and the names of the inputs."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.g.nodes):
            if needed.intersection(node.output) - self.cuts:
                nodes.insert(0, node)
                needed.update(reads(node))
        made = {name for node in nodes for name in node.output}
        return (
            nodes,
            sorted(name for name in needed - made if name not in self.g.constants or name in self.overrides),
            needed,
        )

    def model(self, noise=0.0):
        g, (nodes, fed, needed) = self.g, self.build()

        def dims(name):
            return ["n" if size == self.resized and name not in g.constants else size for size in g.shape(name)]

        constants = [tensor for name, tensor in g.constants.items() if name in needed]
        if noise:
            nodes = disturbed(g, nodes, [name for name in fed if name not in g.constants], noise)
        inputs = [declare(name, g.values[name], dims(name)) for name in fed]
        outputs = [declare(name, g.values[name], None if self.resized is not None else ()) for name in self.outputs]
        return make_model(nodes, inputs, outputs, constants, g.opset)

    def feed(self, size):
        feed = {}
        for name in self.build()[1]:
            array = self.overrides.get(name, self.g.values[name])
            for axis, length in enumerate(array.shape if size is not None and name not in self.overrides else []):
                array = array.take(np.arange(size) * 7 % length, axis) if length == self.resized and length else array
            feed[name] = array
        return feed
