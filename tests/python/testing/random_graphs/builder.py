"""Builds a random graph node by node."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .models import declare, make_model, reads, reference

F32, F16, I64 = np.float32, np.float16, np.int64
RANKS = range(1, 8)
ANY = "fiub"  # NumPy's letters for every kind of element


class Skip(Exception):
    """This block does not fit this tensor."""


class Builder:
    """Adds nodes one at a time, and keeps the value of every tensor."""

    def __init__(self, seed, target):
        self.rng = np.random.default_rng(seed)
        self.half = target == "htp"
        self.rewritten = self.half or target == "npu-on-cpu"  # HTP's compiler may lose a range, so none is narrow.
        self.most = 20000 if self.half else 200000  # elements in a tensor
        self.nodes, self.constants, self.values, self.inputs, self.pool, self.steps = [], {}, {}, [], [], {}
        self.opset, self.float, self.quant, self.count = self.pick(13, 17, 18, 21, 21, 21), F32, None, 0

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share):
        return self.rng.random() < share

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def shape(self, x):
        return list(self.values[x].shape)

    def normal(self, *shape, scale=1.0):
        return np.asarray(self.rng.standard_normal(shape) * scale, self.float)

    def input(self, array):
        self.inputs.append(name := self.name())
        self.values[name] = np.asarray(array)
        return name

    def constant(self, value):
        if isinstance(value, str) or value is None:
            return value or ""
        name = self.name()
        if isinstance(value, TensorProto):
            value.name, self.constants[name] = name, value
            return name
        value = np.asarray(
            value, self.float if isinstance(value, float) else I64 if type(value) in (int, list) else None
        )
        self.constants[name], self.values[name] = numpy_helper.from_array(value, name), value
        return name

    def raw(self, kind, *operands, outputs=1, **attributes):
        domain, _, kind = kind.rpartition(".")
        names = [self.name() for _ in range(outputs)]
        node = helper.make_node(
            kind, [self.constant(v) for v in operands], names, names[0], domain=domain, **attributes
        )
        feed = {name: self.values[name] for name in reads(node) if name not in self.constants}
        fixed = [self.constants[name] for name in reads(node) if name in self.constants]
        results = [helper.make_empty_tensor_value_info(name) for name in names]
        try:
            model = make_model([node], [declare(*item) for item in feed.items()], results, fixed, self.opset)
            arrays = reference(model).run(None, feed)
        except Exception as error:
            raise Skip from error
        for array in arrays:
            if array.size > self.most:
                raise Skip
            if self.half and array.dtype.kind == "f" and not (np.abs(array[array > -1e4]) < 200).all():
                raise Skip
            if self.half and (np.isnan(array).any() or (array.dtype.kind in "iu" and (np.abs(array) > 2**30).any())):
                raise Skip
        self.nodes.append(node)
        self.values.update(zip(names, arrays, strict=True))
        return names[0] if outputs == 1 else names

    def op(self, kind, *operands, **attributes):
        y = self.raw(kind, *operands, **attributes)
        return self.qdq(y) if self.quant and isinstance(y, str) and self.chance(0.88) else y

    def qdq(self, x):
        array = self.values[x]
        if array.dtype != F32 or not array.size or not np.isfinite(array).all():
            return x
        dtype = self.quant if self.chance(0.92) else self.pick(np.uint8, np.int8)
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        least, most = min(float(array.min()), 0), max(float(array.max()), 0)
        scale = max(most - least, 1e-3) / (high - low) * self.pick(1, 1, 1, 1, 1, 1.7, 1 if self.rewritten else 0.6)
        zero = np.clip(round(low - least / scale), low, high)
        if self.chance(0.08) and not self.rewritten:
            zero = self.pick(low, high, (low + high + 1) // 2, self.between(low, high))
        how = [F32(scale), dtype(zero)]
        y = self.raw("DequantizeLinear", self.raw("QuantizeLinear", x, *how), *how)
        self.steps[y] = scale
        return y

    def weight(self, array, axis=None):
        """A constant, quantised in one of many ways if the graph is, or now and then an input."""
        if self.chance(0.04):
            return self.qdq(self.input(array)) if self.quant else self.input(array)
        if not array.size or array.dtype != F32 or not self.chance(0.92 if self.quant else 0.05):
            return array
        four = self.opset >= 21 and axis is not None and self.chance(0.25)
        signed, symmetric = self.chance(0.7), self.chance(0.65)
        low, high = ((-8, 7) if signed else (0, 15)) if four else ((-128, 127) if signed else (0, 255))
        attributes, shape, block = {}, [], 0
        if axis is not None and self.chance(0.6):
            axis = axis if self.chance(0.85) else self.between(0, array.ndim - 1)
            attributes, shape = {"axis": axis - array.ndim * self.chance(0.3)}, [array.shape[axis]]
            if self.opset >= 21 and self.chance(0.2):
                axis, block = self.between(0, array.ndim - 1), self.pick(2, 4, 16, 32)
                attributes = {"axis": axis, "block_size": block}
                shape = [-(-size // block) if i == axis else size for i, size in enumerate(array.shape)]
        scale = np.asarray(max(np.abs(array).max(), 1e-3) * 2 / (high - low) * self.rng.uniform(0.6, 1.4, shape), F32)
        zero = np.asarray(
            (low + high + 1) // 2 + (not symmetric) * self.rng.integers(low - high, high - low, shape) // 6
        )

        def spread(part):
            if block:
                return np.repeat(part, block, axis).take(range(array.shape[axis]), axis)
            return part.reshape([-1 if i == axis else 1 for i in range(array.ndim)]) if shape else part

        def stored(part):
            if not four:
                return np.asarray(part).astype(np.int8 if signed else np.uint8)
            kind = TensorProto.INT4 if signed else TensorProto.UINT4
            return helper.make_tensor("", kind, part.shape, part.astype(int).ravel().tolist())

        codes = np.clip(np.round(array / spread(scale)) + spread(zero), low, high)
        return self.raw("DequantizeLinear", stored(codes), scale, stored(zero), **attributes)

    def other(self, shape, dtype=None):
        """A tensor that broadcasts to `shape`: an earlier one, an input or a constant."""
        dtype = dtype or self.float
        earlier = [x for x in self.pool if self.shape(x) == shape and self.values[x].dtype == dtype]
        if earlier and self.chance(0.35):
            return self.pick(*earlier)
        keep = self.between(0, max(len(shape) - 1, 0))
        style = self.pick("one axis", "one axis", "some", "all", "none")
        dims = [
            size
            if style == "all" or (style == "some" and self.chance(0.5)) or (style == "one axis" and i == keep)
            else 1
            for i, size in enumerate(shape)
        ]
        while dims and dims[0] == 1 and self.chance(0.7):
            dims.pop(0)
        array = self.normal(*dims) if np.dtype(dtype).kind == "f" else self.integers(dims, dtype)
        if self.chance(0.25):
            return self.qdq(self.input(array)) if self.quant else self.input(array)
        return self.weight(array.astype(dtype))

    def integers(self, shape, dtype):
        if dtype == np.bool_:
            return np.asarray(self.rng.random(shape) < 0.5)
        reach = self.pick(3, 100, 100, 2**14 if self.half else 2**40, 2**27 if self.half else 2**62)
        info = np.iinfo(dtype)
        return np.asarray(
            self.rng.integers(max(-reach, info.min + 1), min(reach, info.max), shape, dtype, endpoint=True)
        )

    def need(self, x, *ranks, kinds="f"):
        if self.values[x].dtype.kind not in kinds or (ranks and self.values[x].ndim not in ranks):
            raise Skip
        return self.shape(x)

    def either(self, kind, a, b):
        return self.op(kind, *((a, b) if self.chance(0.5) else (b, a)))

    def near(self, number):
        return float(number if self.chance(0.88) else number * self.pick(1.02, -1, 2, 0.5))

    def reduce(self, kind, x, axes, keep=1):
        if self.opset >= 18 or kind == "ReduceSum":
            return self.op(kind, x, list(axes), keepdims=keep)
        return self.op(kind, x, axes=list(axes), keepdims=keep)

    def reshape(self, x, shape):
        """Leaves the batch open where it can, so that other sizes run too."""
        shape = list(map(int, shape))
        if shape and self.shape(x) and shape[0] == self.shape(x)[0]:
            shape[0] = 0
        if len(shape) > 1 and self.values[x].size:
            shape[1 + int(np.argmax(shape[1:]))] = -1
        return self.op("Reshape", x, shape)

    def divisor(self, size):
        return self.pick(*[d for d in range(1, max(size, 1) + 1) if size % d == 0])
