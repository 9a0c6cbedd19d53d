"""Weights in blocks reach the NPU as they are, and the results are those of exact sums."""

import os

import numpy as np
import onnx
import pytest
from support import assert_close, noise, open_session, parse, reference, run_python, run_whole

# Of the largest result. It is fp16's rounding; weights that were quantised again would be ten times as far off.
ROUNDING = 3e-3
LISTING = {"print_after_pass": "legalize"}


class Layers:
    """Collects products with random block weights, and the same model with those weights as plain floats."""

    def __init__(self, dtype=np.float32):
        self.dtype, self.random = dtype, np.random.default_rng(0)
        self.lines, self.plain_lines, self.constants, self.plain_constants = [], [], {}, {}

    def draw(self, depth, count, block, bits, zeros, scale=1.0):
        grid = (count, -(-depth // block))
        levels = self.random.integers(0, 1 << bits, (*grid, block))
        sizes = self.random.uniform(0.3, 1, grid) * self.random.choice([-1, 1], grid)
        scales = (sizes * scale * 2.0 ** (2 - bits) * depth**-0.5).astype(self.dtype)
        points = {
            None: np.full(grid, 1 << bits - 1),
            "whole": self.random.integers(0, 1 << bits, grid),
            "float": self.random.uniform(0, 1 << bits, grid).astype(self.dtype),
        }[zeros]
        weights = (levels - points[..., None].astype(float)) * scales[..., None]
        return levels, scales, points, weights.reshape(count, -1)[:, :depth].T

    def product(self, y, x, depth, count, block=32, bits=4, zeros=None, bias=False, scale=1.0):
        levels, scales, points, weights = self.draw(depth, count, block, bits, zeros, scale)
        self.constants |= {f"{y}_w": pack(levels, bits), f"{y}_s": scales}
        if zeros:
            self.constants[f"{y}_z"] = pack(points, bits) if zeros == "whole" else points
        offsets = noise(count) * bias
        if bias:
            self.constants[f"{y}_b"] = offsets.astype(self.dtype)
        operands = [x, f"{y}_w", f"{y}_s", f"{y}_z" if zeros else '""', '""', f"{y}_b" if bias else '""']
        sizes = f"K={depth}, N={count}, bits={bits}, block_size={block}"
        self.lines.append(f"{y} = com.microsoft.MatMulNBits<{sizes}>({', '.join(operands)})")
        self.plain_lines.append(f"{y}_sum = MatMul({x}, {y}_w) {y} = Add({y}_sum, {y}_b)")
        self.plain_constants |= {f"{y}_w": weights.astype(np.float32), f"{y}_b": offsets}

    def add(self, line, **constants):
        self.lines.append(line)
        self.plain_lines.append(line)
        self.constants |= {name: self.dtype(v) if v.dtype.kind == "f" else v for name, v in constants.items()}
        self.plain_constants |= constants

    def model(self, x, outputs, plain=False):
        kind = "float16" if self.dtype == np.float16 and not plain else "float"
        ports = f"({kind}{list(x.shape)} x) => ({', '.join(f'{kind}[] {name}' for name in outputs)})"
        lines, constants = (self.plain_lines, self.plain_constants) if plain else (self.lines, self.constants)
        return parse(f"{ports} {{ {' '.join(lines)} }}", **constants)

    def check(self, x, outputs=("y",), options=None):
        x = x.astype(self.dtype)
        expected = reference(self.model(x, outputs, plain=True), {"x": x.astype(np.float32)})
        actual = open_session(self.model(x, outputs), "htp", LISTING | (options or {})).run(None, {"x": x})
        results = zip(outputs, actual, expected, strict=True)
        errors = {name: float(np.abs(got - want).max() / np.abs(want).max()) for name, got, want in results}
        assert {name: error for name, error in errors.items() if not error <= ROUNDING} == {}


def pack(levels, bits):
    each = 8 // bits
    levels = np.pad(levels, [(0, 0)] * (levels.ndim - 1) + [(0, -levels.shape[-1] % each)])
    return sum(levels[..., i::each] << bits * i for i in range(each)).astype(np.uint8)


def products_in_blocks(capfd):
    return capfd.readouterr().err.count("= BlockMatMul")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("rows", [(), (1, 1), (1, 7), (4, 1), (1, 33), (128,), (2, 3, 50), (2, 1, 2, 3)], ids=str)
def test_every_form_stays_in_blocks(rows, dtype, capfd):
    forms = [
        {"count": 64},
        {"count": 1, "block": 16, "zeros": "whole", "bias": True},
        {"count": 33, "block": 64, "zeros": "float"},
        {"count": 7, "block": 128, "bias": True},
        {"count": 65, "bits": 8, "zeros": "whole"},
        {"count": 40, "bits": 2, "block": 16, "zeros": "whole"},
    ]
    layers, names = Layers(dtype), [f"y{i}" for i in range(len(forms))]
    for name, form in zip(names, forms, strict=True):
        layers.product(name, "x", 96, **form)
    layers.check(noise(*rows, 96), names)
    assert products_in_blocks(capfd) == len(forms)


@pytest.mark.parametrize("chip", ["SA8295", "SM8450", "SM7450", "SM8650", "SM8750", "SM8850"])
def test_each_architecture_takes_blocks(chip, capfd):
    layers = Layers()
    layers.product("y", "x", 200, 70, zeros="whole", bias=True)
    layers.check(noise(1, 40, 200), options={"soc_model": chip})
    assert products_in_blocks(capfd) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("rows", [1, 40])
def test_neighbours_that_the_compiler_may_merge_into_the_product(rows, dtype):
    after = ["Mul({}, each)", "Mul({}, large)", "Div({}, each)", "Add({}, each)", "Sub(each, {})", "Relu({})"]
    after += ["Tanh({})", "Add({}, x)", "Transpose({})", "MatMul({}, square)"]
    after += ["Slice({}, begin, end, axis)"]
    before = ["Mul(x, each)", "Mul(x, large)", "Add(x, each)", "MatMul(x, square)"]
    layers = Layers(dtype)
    layers.add("", each=noise(64) / 4 + 2, large=np.float32(300), square=noise(64, 64) / 8)
    layers.add("", begin=np.int64([5]), end=np.int64([45]), axis=np.int64([-1]))
    for i, line in enumerate(after):
        layers.product(f"p{i}", "x", 64, 64, zeros="whole", bias=i % 2 == 0, scale=0.3)
        layers.add(f"a{i} = {line.format(f'p{i}')}")
    for i, line in enumerate(before):
        layers.add(f"q{i} = {line}")
        layers.product(f"b{i}", f"q{i}", 64, 64, zeros="whole")
    # Folded into the scales, these factors would take them out of fp16's range.
    layers.add("big = Mul(x, large) little = Div(x, large)")
    layers.product("from_big", "big", 64, 64, bits=8)
    layers.add("shrunk = Mul(from_big, tiny)", tiny=np.float32(2**-13))
    layers.product("from_little", "little", 64, 64, scale=400)
    layers.add("grown = Mul(from_little, thousand)", thousand=np.float32(1000))
    names = [f"a{i}" for i in range(len(after))] + [f"b{i}" for i in range(len(before))]
    layers.check(noise(1, rows, 64), [*names, "shrunk", "grown"])


def test_scales_too_small_for_fp16_are_multiplied_out(capfd):
    layers = Layers()
    layers.product("y", "x", 64, 64, bits=8, scale=1e-3)
    layers.check(noise(3, 64, scale=100))
    assert products_in_blocks(capfd) == 0


def binary_bytes(model, folder):
    keys = {"ep.context_enable": 1, "ep.context_file_path": folder / "saved.onnx"}
    open_session(model, "htp", {"verify": "off"}, keys=keys)
    return (folder / "saved_qnn.bin").stat().st_size


@pytest.mark.parametrize("bits", [4, 8])
def test_the_binary_holds_few_bits_for_a_weight(bits, tmp_path):
    layers = Layers()
    layers.product("y", "x", 1024, 1024, bits=bits)
    assert binary_bytes(layers.model(noise(1, 1024), ["y"]), tmp_path) * 8 / 1024**2 < bits + 1.2


def dequantized_model(body, kind, depth, count, block, axis, zeros=True):
    """`body` multiplies `x` by `w`, a DequantizeLinear of ONNX's type `kind` whose blocks run along `axis`."""
    bits, is_signed = int(kind[-1]), kind.startswith("INT")
    levels, scales, points, _ = Layers().draw(depth, count, block, bits, "whole")
    turned = np.transpose if axis == 0 else np.asarray
    operands = "levels, scales, zeros" if zeros else "levels, scales"
    model = parse(
        f"""(float[5,{depth}] x) => (float[5,{count}] y) {{
            w = DequantizeLinear<axis={axis}, block_size={block}>({operands}) {body} }}""",
        scales=turned(scales),
        **({"c": noise(count)} if ", c)" in body else {}),
    )
    for name, values in [("levels", levels.reshape(count, -1)[:, :depth]), ("zeros", points)][: 1 + zeros]:
        values = turned(values) - (is_signed << bits - 1)
        model.graph.initializer.append(
            onnx.helper.make_tensor(name, getattr(onnx.TensorProto, kind), values.shape, values.flatten().tolist())
        )
    return model


@pytest.mark.parametrize("backend", ["cpu", "htp"])
@pytest.mark.parametrize(
    ("body", "kind", "block", "axis", "zeros", "stays"),
    [
        ("y = MatMul(x, w)", "INT4", 32, 0, False, True),
        ("y = MatMul(x, w)", "UINT4", 24, 0, True, True),
        ("t = Transpose(w) y = MatMul(x, t)", "INT8", 16, 1, True, True),
        ("y = Gemm<transB=1, alpha=2.0, beta=0.5>(x, w, c)", "INT4", 8, 1, True, True),
        ("y = Gemm(x, w, c)", "UINT8", 64, 0, False, True),
        ("y = MatMul(x, w)", "INT4", 12, 0, True, False),
        ("y = MatMul(x, w)", "INT4", 16, 1, True, False),
    ],
)
def test_a_product_with_dequantized_blocks(body, kind, block, axis, zeros, stays, backend, capfd):
    model = dequantized_model(body, kind, 75, 75, block, axis, zeros)
    options = {"print_after_pass": "legalize" if backend == "htp" else "simplify"}
    run_whole(model, backend, {"x": noise(5, 75)}, options=options, tolerance=ROUNDING if backend == "htp" else None)
    assert products_in_blocks(capfd) == stays


def test_padded_rows_do_not_reach_the_true_ones():
    model = dequantized_model("y = MatMul(x, w)", "INT4", 75, 40, 32, 0)
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "rows"
    session = open_session(model, "htp")
    for rows in 5, 9, 70:
        feed = {"x": noise(rows, 75)}
        assert_close(session.run(None, feed), reference(model, feed), ROUNDING)


@pytest.mark.slow
def test_the_oldest_library_takes_blocks():
    path = os.path.join(os.environ["OLDEST_QNN"], "onnxruntime_qnn", "libQnnHtp.so")
    done = run_python(f"""
        import onnxruntime_ep_hexbridge, support, test_block_weights
        onnxruntime_ep_hexbridge.register()
        for rows in 1, 128:
            layers = test_block_weights.Layers()
            layers.product("y", "x", 200, 70, zeros="whole", bias=True)
            layers.check(support.noise(1, rows, 200), options={{"backend_path": {path!r}}})
    """)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("= BlockMatMul") == 2
