"""Small float models for the quantiser, each with a source of inputs, and the quantiser without its pricing."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnxruntime_ep_hexbridge._api.arguments import opened
from onnxruntime_ep_hexbridge._notices import ignore
from onnxruntime_ep_hexbridge._quantize import calibration, fidelity, originals, preparing, samples, storage
from support import noise, parse, reference

F = np.float32
LOWEST = np.finfo(F).min


@dataclass
class FloatModel:
    proto: onnx.ModelProto
    draw: Callable[[np.random.Generator], dict]

    def feeds(self, count=24, seed=0):
        random = np.random.default_rng(seed)
        return [self.draw(random) for _ in range(count)]


@dataclass
class Quantized:
    prepared: onnx.ModelProto
    w8a8: onnx.ModelProto
    w8a16: onnx.ModelProto
    floats: dict  # why each node, by name, stays in float


def quantized(proto, feeds):
    with tempfile.TemporaryDirectory() as name, opened(proto) as model:
        folder = Path(name)
        read = samples.read_samples(model, feeds, folder, ignore, calibrates=True)
        original = originals.read_original(model, read.ranges)
        graph, masks = preparing.prepare(original, read, fidelity.Judge(original, read.set_aside, folder), folder)
        found = calibration.calibrate(graph, masks, read.calibrating, 25, folder, ignore)

        def saved(graph):
            storage.write_graph(graph, folder / "saved.onnx")
            return onnx.load(folder / "saved.onnx")

        floats = {node.label: why.name for node, why in found.floats.items()}
        return Quantized(saved(graph), saved(found.quantized(8)), saved(found.quantized(16)), floats)


def db(got, expected):
    """The signal to noise ratio of the worst output, over lists of runs."""
    ratios = []
    for ours, theirs in zip(zip(*got, strict=True), zip(*expected, strict=True), strict=True):
        assert [(a.shape, a.dtype) for a in ours] == [(a.shape, a.dtype) for a in theirs]
        ours, theirs = (np.concatenate([a.ravel() for a in arrays]).astype(float) for arrays in (ours, theirs))
        ratios.append(10 * np.log10((np.square(theirs).sum() + 1e-30) / (np.square(ours - theirs).sum() + 1e-45)))
    return np.min(ratios)


def closeness(model, original, feeds):
    return db([reference(model, feed) for feed in feeds], [reference(original, feed) for feed in feeds])


def operators(model):
    return [node.op_type for node in model.graph.node]


def weights(*shape, seed=0):
    """Of a size that keeps the variance, for a matrix of [input, output] or a filter of [output, input, ...]."""
    return noise(*shape, seed=seed, scale=(shape[0] if len(shape) == 2 else np.prod(shape[1:])) ** -0.5)


def normal(**shapes):
    return lambda random: {name: random.standard_normal(shape, F) for name, shape in shapes.items()}


def cnn():
    model = parse(
        """(float[batch,3,height,width] x) => (float[batch,10] y) {
            stem = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w1)
            norm = BatchNormalization(stem, gamma, beta, mean, variance)
            six = Clip(norm, zero, top)
            deep = Conv<pads=[1,1,1,1], group=16>(six, w2, beta)
            raised = Add(deep, three)
            ramp = Clip(raised, zero, top)
            gated = Mul(deep, ramp)
            swish = Div(gated, top)
            pooled = GlobalAveragePool(swish)
            squeezed = Conv(pooled, w3)
            gate = Sigmoid(squeezed)
            excited = Mul(swish, gate)
            sum = Add(excited, six)
            relu = Relu(sum)
            late = BatchNormalization(relu, gamma, beta, mean, variance)
            pool = MaxPool<kernel_shape=[2,2], strides=[2,2]>(late)
            average = ReduceMean<axes=[2,3], keepdims=0>(pool)
            y = Gemm<transB=1, alpha=0.5, beta=2.0>(average, w4, b4)
        }""",
        opset=13,
        **{"w1": weights(16, 3, 3, 3), "w2": weights(16, 1, 3, 3), "w3": weights(16, 16, 1, 1)},
        **{"w4": weights(10, 16), "b4": noise(1, 10, scale=0.1), "zero": F(0), "top": F(6), "three": F(3)},
        **{"gamma": noise(16, seed=1, scale=0.3) + 1, "beta": noise(16, seed=2, scale=0.3)},
        **{"mean": noise(16, seed=3, scale=0.3), "variance": noise(16, seed=4) ** 2 + 0.5},
    )
    return FloatModel(model, lambda r: {"x": r.standard_normal((r.integers(1, 3), 3, *r.integers(12, 17, 2)), F)})


def old_decoder():
    """Opset 9, whose Upsample, Softmax, Clip and Pad all changed since, with its weights listed as inputs."""
    model = parse(
        """(float[1,4,6,6] x, float[8,2,3,3] w1) => (float[1,3,24,24] y, float[1,8,12,12] side) {
            padded = Pad<pads=[0,0,1,1,0,0,1,1]>(x)
            conv = Conv<group=2>(padded, w1)
            leaky = LeakyRelu(conv)
            smooth = Upsample<mode="linear">(leaky, twice)
            sharp = Upsample<mode="nearest">(leaky, twice)
            both = Add(smooth, sharp)
            side = Clip<min=-1.0, max=2.0>(both)
            up = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(side, w2, b2)
            soft = Softmax<axis=3>(up)
            y = Add(soft, up)
        }""",
        opset=9,
        w1=weights(8, 2, 3, 3),
        w2=weights(8, 3, 4, 4),
        b2=noise(3),
        twice=F([1, 1, 2, 2]),
    )
    model.ir_version = 4
    return FloatModel(model, normal(x=(1, 4, 6, 6)))


MASKS = {
    "product": "flags = Cast<to=1>(wide) other = Sub(one, flags) bias = Mul(other, lowest) masked = Add(scaled, bias)",
    "positive": "flags = Cast<to=1>(wide) less = Sub(flags, one) bias = Mul(less, huge) masked = Add(scaled, bias)",
    "where": "flags = Cast<to=9>(wide) masked = Where(flags, scaled, endless)",
    "filled": """flags = Cast<to=1>(wide) hidden = Sub(one, flags) truth = Cast<to=9>(hidden)
        bias = Where(truth, lowest, hidden) masked = Add(scaled, bias)""",
    "given": "masked = Add(scaled, wide)",
}


def encoder(mask="product", sharpness=1.0, batch="batch", length="length"):
    """A layer of BERT as opset 11 spells it, with a mask of one of the forms in MASKS."""
    layer_norm = """{y}_mean = ReduceMean<axes=[-1]>({x}) {y}_centred = Sub({x}, {y}_mean)
        {y}_square = Pow({y}_centred, two) {y}_variance = ReduceMean<axes=[-1]>({y}_square)
        {y}_safe = Add({y}_variance, epsilon) {y}_root = Sqrt({y}_safe) {y}_unit = Div({y}_centred, {y}_root)
        {y}_gained = Mul({y}_unit, gamma) {y} = Add({y}_gained, beta)"""
    head = """{y}_product = MatMul(state, w{y}) {y}_sum = Add(beta, {y}_product) {y}_heads = Reshape({y}_sum, heads)
        {y} = Transpose<perm={order}>({y}_heads)"""
    sizes = f"{batch},{length}"
    model = parse(
        f"""(int64[{sizes}] ids, {"float" if mask == "given" else "int64"}[{sizes}] mask) => (float[{sizes},32] y) {{
            words = Gather(table, ids)
            {layer_norm.format(x="words", y="state")}
            {head.format(y="q", order=[0, 2, 1, 3])}
            {head.format(y="k", order=[0, 2, 3, 1])}
            {head.format(y="v", order=[0, 2, 1, 3])}
            scores = MatMul(q, k)
            scaled = Div(scores, four)
            wide = Unsqueeze<axes=[1,2]>(mask)
            {MASKS[mask]}
            attention = Softmax<axis=3>(masked)
            mixed = MatMul(attention, v)
            back = Transpose<perm=[0,2,1,3]>(mixed)
            merged = Reshape(back, merge)
            sum = Add(merged, state)
            up = MatMul(sum, wup)
            narrow = Div(up, root2) curve = Erf(narrow) raised = Add(curve, one) gated = Mul(up, raised)
            gelu = Mul(gated, half)
            down = MatMul(gelu, wdown)
            total = Add(down, sum)
            {layer_norm.format(x="total", y="y")}
        }}""",
        opset=11,
        **{"table": noise(50, 32), "gamma": noise(32, scale=0.2) + 1, "beta": noise(32, seed=1, scale=0.2)},
        **{"wq": weights(32, 32) * F(sharpness), "wk": weights(32, 32, seed=1), "wv": weights(32, 32, seed=2)},
        **{"wup": weights(32, 64), "wdown": weights(64, 32), "heads": [0, 0, 2, 16], "merge": [0, 0, 32]},
        **{"one": F(1), "two": F(2), "four": F(4), "half": F(0.5), "root2": F(2**0.5), "epsilon": F(1e-5)},
        **{"lowest": LOWEST, "huge": F(1e9), "endless": F(-np.inf)},
    )

    def draw(random):
        shape = (
            batch if batch != "batch" else random.integers(1, 3),
            length if length != "length" else random.integers(8, 20),
        )
        flags = np.arange(shape[1]) < random.integers(4, shape[1], (shape[0], 1))
        given = np.where(flags, 0, LOWEST).astype(F) if mask == "given" else flags.astype(np.int64)
        return {"ids": random.integers(0, 50, shape), "mask": given}

    return FloatModel(model, draw)


def rotary():
    """An RMS norm, rotary angles from positions, a gated product, and a cache that may be empty."""
    model = parse(
        """(float[1,length,32] x, int64[1,length] positions, float[1,past,32] cache)
            => (float[1,length,32] y, float[1,total,32] present) {
            square = Pow(x, two) mean = ReduceMean(square, last) safe = Add(mean, epsilon) root = Sqrt(safe)
            unit = Div(x, root) state = Mul(gamma, unit)
            places = Cast<to=1>(positions) column = Unsqueeze(places, last) angles = MatMul(column, frequencies)
            cos = Cos(angles) sin = Sin(angles)
            a = MatMul(state, w1) b = MatMul(state, w2) ac = Mul(a, cos) bs = Mul(b, sin) keys = Add(ac, bs)
            present = Concat<axis=1>(cache, keys)
            gate = Sigmoid(keys) silu = Mul(keys, gate) y = MatMul(silu, w3)
        }""",
        **{"two": F(2), "last": [-1], "epsilon": F(1e-6), "gamma": noise(32, scale=0.2) + 1},
        **{f"w{i}": weights(32, 32, seed=i) for i in (1, 2, 3)},
        frequencies=np.logspace(0, -4, 32, dtype=F)[None],
    )

    def draw(random):
        length, past = random.integers(4, 12), random.integers(0, 9)
        return normal(x=(1, length, 32), cache=(1, past, 32))(random) | {"positions": np.arange(length)[None] + past}

    return FloatModel(model, draw)


def audio():
    """A power spectrum by convolution, bands, and a logarithm, before a small network."""
    phases = 2 * np.pi * np.outer(np.arange(33), np.arange(64)) / 64
    real, imaginary = ((wave(phases) * np.hanning(64)).astype(F)[:, None] for wave in (np.cos, np.sin))
    model = parse(
        """(float[1,1,1024] wave) => (float[1,8,29] y) {
            real = Conv<strides=[32]>(wave, cosines) imaginary = Conv<strides=[32]>(wave, sines)
            real2 = Mul(real, real) imaginary2 = Pow(imaginary, two) power = Add(real2, imaginary2)
            bands = Conv(power, triangles) floor = Max(bands, tiny) log = Log(floor)
            first = Conv(log, w1) relu = Relu(first) y = Conv(relu, w2)
        }""",
        **{"cosines": real, "sines": imaginary, "two": F(2), "tiny": F(1e-10)},
        triangles=np.maximum(1 - np.abs(np.arange(33) - 2 * np.arange(1, 17)[:, None]) / 2, 0).astype(F)[..., None],
        w1=weights(16, 16, 3),
        w2=weights(8, 16, 1),
    )

    def draw(random):
        tone = np.sin(np.arange(1024) * random.uniform(0.1, 3)) + random.normal(0, 0.003, 1024)
        return {"wave": (tone * 10 ** random.uniform(-2, 0)).astype(F)[None, None]}

    return FloatModel(model, draw)


def table_of_features():
    """Columns whose units differ by a factor of ten million, and which the model scales itself."""
    units = np.logspace(-3, 4, 16, dtype=F)
    model = parse(
        """(float[8,16] x) => (float[8,8] y, int64[8] label) {
            centred = Sub(x, units) scaled = Div(centred, units) squashed = Tanh(scaled)
            hidden = MatMul(squashed, w1) relu = Relu(hidden) y = MatMul(relu, w2)
            label = ArgMax<axis=1, keepdims=0>(x)
        }""",
        units=units,
        w1=weights(16, 32),
        w2=weights(32, 8),
    )
    return FloatModel(model, lambda random: {"x": (random.standard_normal((8, 16), F) + 1) * units})


def detector():
    """Boxes in pixels and scores below 1, joined into one output."""
    model = parse(
        """(float[1,8,8,8] x) => (float[1,7,64] y) {
            places = Conv(x, w1) shares = Sigmoid(places) boxes = Mul(shares, side)
            logits = Conv(x, w2) scores = Sigmoid(logits)
            joined = Concat<axis=1>(boxes, scores) y = Reshape(joined, shape)
        }""",
        **{"w1": weights(4, 8, 1, 1), "w2": weights(3, 8, 1, 1), "side": F(640), "shape": [1, 7, 64]},
    )
    return FloatModel(model, normal(x=(1, 8, 8, 8)))


def control_flow():
    """A branch and a loop that read outer tensors, a known branch, and a recurrent layer, between linear layers."""
    model = parse(
        """(float[5,1,32] x, bool flag) => (float[5,1,32] y) {
            first = MatMul(x, w1) relu = Relu(first)
            picked = If(flag) <then_branch = yes () => (float[5,1,32] a) { a = MatMul(relu, w2) },
                               else_branch = no () => (float[5,1,32] b) { b = Neg(first) }>
            looped = Loop(three, true, picked) <body = round (int64 i, bool go, float[5,1,32] s)
                => (bool again, float[5,1,32] next) { again = Identity(go) sum = Add(s, relu) next = Tanh(sum) }>
            known = If(true) <then_branch = yes () => (float[5,1,32] c) { c = MatMul(looped, w2) },
                              else_branch = no () => (float[5,1,32] d) { d = Neg(looped) }>
            states = GRU<hidden_size=32>(known, wi, wi) flat = Squeeze(states, axis)
            y = MatMul(flat, w1)
        }""",
        opset=16,
        **{"w1": weights(32, 32), "w2": weights(32, 32, seed=1), "wi": noise(1, 96, 32, scale=0.15)},
        **{"three": np.int64(3), "true": True, "axis": [1]},
    )
    return FloatModel(model, lambda random: normal(x=(5, 1, 32))(random) | {"flag": np.array(random.random() < 0.5)})


def half_precision():
    h = np.float16
    model = parse(
        """(float16[4,32] x) => (float16[4,8] y, float16[4,32] relu) {
            first = Gemm(x, w1, b1) relu = Relu(first)
            wide = Cast<to=1>(relu) soft = Softmax(wide) narrow = Cast<to=10>(soft) sum = Add(narrow, relu)
            y = MatMul(sum, w2)
        }""",
        opset=17,
        **{"w1": h(weights(32, 32)), "b1": h(noise(32)), "w2": h(weights(32, 8))},
    )
    return FloatModel(model, lambda random: {"x": random.standard_normal((4, 32)).astype(h)})


def fused_by_onnx_runtime():
    model = parse(
        """(int32[1,12] ids, int32[1,12] mask) => (float[1,12,32] y) {
            state, lengths = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", gamma, beta, mask)
            mixed = com.microsoft.Attention<num_heads=2>(state, wqkv, bqkv, lengths)
            norm, "", "", sum = com.microsoft.SkipLayerNormalization<epsilon=1e-5>(mixed, state, gamma, beta, beta)
            again = com.microsoft.MultiHeadAttention<num_heads=4>(norm, sum, state, bqkv, mask)
            up = com.microsoft.FusedMatMul<transB=1, alpha=0.7>(again, w)
            gelu = com.microsoft.BiasGelu(up, beta) fast = com.microsoft.FastGelu(norm, beta)
            quick = com.microsoft.QuickGelu(fast)
            rms = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=1e-5>(gelu, quick, gamma)
            y = SimplifiedLayerNormalization(rms, gamma)
        }""",
        opset=14,
        **{"words": noise(50, 32), "places": noise(16, 32), "wqkv": weights(32, 96), "bqkv": noise(96, scale=0.1)},
        **{"gamma": noise(32, scale=0.2) + 1, "beta": noise(32, seed=1, scale=0.2), "w": weights(32, 32)},
    )

    def draw(random):
        return {
            "ids": random.integers(0, 50, (1, 12), np.int32),
            "mask": np.int32([np.arange(12) < random.integers(4, 13)]),
        }

    return FloatModel(model, draw)


def indices():
    """Floats that become indices and sizes, a function, a shared matrix, and an input that is an output too."""
    model = parse(
        """(float[1,length] codes) => (float[1,length,32] y, float[1,length] codes) {
            thirds = Div(codes, three) floor = Floor(thirds) ids = Cast<to=7>(floor) words = Gather(table, ids)
            length = Shape<start=1>(codes) real = Cast<to=1>(length) root = Sqrt(real) scaled = Div(words, root)
            places = Slice(table, zero, length) state = Add(scaled, places)
            once = local.Layer(state, w) y = local.Layer(once, w)
        }
        <domain: "local", opset_import: ["": 21]> Layer (x, m) => (z) { p = MatMul(x, m) z = Tanh(p) }""",
        **{"three": F(3), "table": noise(64, 32), "zero": [0], "w": weights(32, 32)},
    )
    model.opset_import.add(domain="local", version=1)
    return FloatModel(model, lambda random: {"codes": F(random.integers(0, 190, (1, random.integers(8, 20))))})


def norms():
    model = parse(
        """(float[1,8,6,6] x) => (float[1,8,12,12] y) {
            conv = Conv<auto_pad="SAME_UPPER">(x, w1) instance = InstanceNormalization(conv, gamma, beta)
            elu = Elu(instance) group = GroupNormalization<num_groups=2>(elu, pair, pair)
            left, right = Split<axis=1, num_outputs=2>(group) product = Mul(left, right)
            joined = Concat<axis=1>(product, left) pool = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(joined)
            y = ConvTranspose<group=8, strides=[2,2]>(pool, w2)
        }""",
        opset=18,
        **{"w1": weights(8, 8, 2, 2), "w2": weights(8, 1, 2, 2), "pair": F([0.8, 1.2])},
        **{"gamma": noise(8, scale=0.2) + 1, "beta": noise(8, seed=1, scale=0.2)},
    )
    return FloatModel(model, normal(x=(1, 8, 6, 6)))


MODELS = {
    build.__name__: build
    for build in (
        *(cnn, old_decoder, encoder, rotary, audio, table_of_features, detector),
        *(control_flow, half_precision, fused_by_onnx_runtime, indices, norms),
    )
} | {f"encoder-{mask}": lambda mask=mask: encoder(mask) for mask in MASKS if mask != "product"}
