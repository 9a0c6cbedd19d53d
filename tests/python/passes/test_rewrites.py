"""The NPU rewrites on Qualcomm's compiler and emulator: the result stays, and the estimate falls."""

import json
import sys

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from shim import Shim
from support import assert_close, noise, open_session, parse, reference, relu_model


def quantized(name, source, scale, zero="zero"):
    return f"""{name}_q = QuantizeLinear({source}, {scale}, {zero})
               {name} = DequantizeLinear({name}_q, {scale}, {zero})"""


def attention(tokens=197, heads=4, width=32, wide=False):
    """A masked layer as exporters write it. With `wide`, its activations have 16 bits and its weights 8."""
    size = heads * width
    weights = {f"b{name}": noise(size, seed=i, scale=0.2) for i, name in enumerate("qkvo")}
    weights |= {f"w{name}": noise(size, size, seed=i, scale=size**-0.5) for i, name in enumerate("qkvo")}
    lines = []

    def step(name, formula, scale="coarse", zero="zero"):
        lines.extend(
            [f"{name}_f = {formula}", quantized(name, f"{name}_f", scale, zero)] if wide else [f"{name} = {formula}"]
        )

    def constant(name):
        is_matrix = weights[name].ndim == 2
        dtype, zero, scale = (np.uint8, 128, 0.004) if is_matrix else (np.uint16, 30000, 0.0005)
        if not wide:
            return name
        weights[name] = np.round(weights[name] / scale + zero).astype(dtype)
        weights.update({f"{name}_s": np.float32(scale), f"{name}_z": dtype(zero)})
        lines.append(f"{name}_r = DequantizeLinear({name}, {name}_s, {name}_z)")
        return f"{name}_r"

    def linear(name, source):
        step(f"{name}_product", f"MatMul({source}, {constant('w' + name)})")
        step(name, f"Add({name}_product, {constant('b' + name)})")

    weights["root"] = np.float32(8)
    step("input", "Identity(x)")
    step("bias", "Identity(mask)")
    for name, perm in ("q", "0,2,1,3"), ("k", "0,2,3,1"), ("v", "0,2,1,3"):
        linear(name, "input")
        step(f"{name}_split", f"Reshape({name}, split)")
        step(f"{name}_heads", f"Transpose<perm=[{perm}]>({name}_split)")
    step("product", "MatMul(q_heads, k_heads)", "wide")
    step("scores", f"Div(product, {constant('root')})")
    step("masked", "Add(scores, bias)")
    step("shares", "Softmax(masked)", "fine", "bottom")
    step("mixed", "MatMul(shares, v_heads)")
    step("turned", "Transpose<perm=[0,2,1,3]>(mixed)")
    step("merged", "Reshape(turned, merge)")
    linear("o", "merged")
    weights |= {"split": [1, tokens, heads, width], "merge": [1, tokens, size]}
    if wide:
        scales = {"coarse": 2.0**-11, "wide": 2.0**-8, "fine": 2.0**-16}
        weights |= {name: np.float32(scale) for name, scale in scales.items()}
        weights |= {"zero": np.uint16(31000), "bottom": np.uint16(0)}
    text = f"(float[1,{tokens},{size}] x, float[1,1,1,{tokens}] mask) => (float[1,{tokens},{size}] o)"
    mask = np.where(np.arange(tokens) < tokens // 2, 0, -10).astype(np.float32).reshape(1, 1, 1, -1)
    return parse(text + "{" + "\n".join(lines) + "}", **weights), {"x": noise(1, tokens, size), "mask": mask}


def stem():
    model = parse(
        "(float[1,3,128,128] x) => (float[1,16,64,64] y) { y = Conv<strides=[2,2], pads=[3,3,3,3]>(x, w) }",
        w=noise(16, 3, 7, 7, scale=0.1),
    )
    return model, {"x": noise(1, 3, 128, 128)}


def quantized_stem():
    model = parse(
        f"""(float[1,3,224,224] x) => (float[1,8,112,112] y) {{
            {quantized("picture", "x", "scale")}
            filter = DequantizeLinear(w, step)
            conv = Conv<strides=[2,2], pads=[1,1,1,1]>(picture, filter)
            {quantized("y", "conv", "scale")}
        }}""",
        w=noise(8, 3, 3, 3, scale=30).astype(np.int8),
        step=np.float32(0.005),
        scale=np.float32(0.035),
        zero=np.uint8(120),
    )
    return model, {"x": noise(1, 3, 224, 224)}


def audio():
    model = parse(
        """(float[1,32,1000] x) => (float[1,64,500] y) {
            first = Conv<strides=[2], pads=[1,1]>(x, w)
            gelu = Gelu(first)
            second = Conv<pads=[1,1]>(gelu, v)
            y = Gelu(second)
        }""",
        w=noise(64, 32, 3, scale=0.1),
        v=noise(64, 64, 3, scale=0.1),
    )
    return model, {"x": noise(1, 32, 1000)}


def classifier():
    model = parse(
        """(float[1,32,13,13] x) => (float[1,1000,1,1] y) {
            conv = Conv(x, w)
            relu = Relu(conv)
            y = GlobalAveragePool(relu)
        }""",
        w=noise(1000, 32, 1, 1, scale=0.1),
    )
    return model, {"x": noise(1, 32, 13, 13)}


def decoder():
    model = parse(
        """(float[1,32,8,8] x) => (float[1,32,64,64] y) {
            wide = Conv(x, w)
            large = Resize<mode="linear">(wide, , factors)
            y = Conv(large, v)
        }""",
        w=noise(256, 32, 1, 1, scale=0.2),
        v=noise(32, 256, 1, 1, scale=0.1),
        factors=np.float32([1, 1, 8, 8]),
    )
    return model, {"x": noise(1, 32, 8, 8)}


def between_convolutions(body, **weights):
    """`body` turns the 64 channels of `a` into the 64 of `b`."""
    model = parse(
        f"(float[1,32,24,24] x) => (float[1,32,h,w] y) {{ a = Conv(x, first) {body} y = Conv(b, last) }}",
        first=noise(64, 32, 1, 1, scale=0.2),
        last=noise(32, 64, 1, 1, scale=0.1),
        **weights,
    )
    return model, {"x": noise(1, 32, 24, 24)}


def reordered(split, perm, merge, then="b = Identity(merged)"):
    body = f"parts = Reshape(a, split) moved = Transpose<perm={perm}>(parts) merged = Reshape(moved, merge) {then}"
    return between_convolutions(body, split=split, merge=merge)


def upsampler():
    return between_convolutions("b = Resize(a, , factors)", factors=np.float32([1, 1, 3, 2]))


def pixel_shuffle():
    then = "b = Concat<axis=1>(merged, merged, merged, merged)"
    return reordered([1, 16, 2, 2, 24, 24], [0, 1, 4, 2, 5, 3], [1, 16, 48, 48], then)


CASES = {
    "upsampler": (upsampler, {"resize_nearest"}),
    "pixel_shuffle": (pixel_shuffle, {"pixel_shuffle"}),
    "channel_shuffle": (
        lambda: reordered([1, 2, 32, 24, 24], [0, 2, 1, 3, 4], [1, 64, 24, 24]),
        {"channel_shuffle", "channels_by_product"},
    ),
    "attention": (attention, {"split_heads", "fold_tokens", "fold_attention_scale"}),
    "attention16": (lambda: attention(wide=True), {"fold_quantised_bias", "fold_attention_scale", "expand_mask"}),
    "stem": (stem, {"stem_space_to_depth"}),
    "quantized_stem": (quantized_stem, {"stem_from_planes"}),
    "audio": (audio, {"fold_conv1d"}),
    "classifier": (classifier, {"mean_by_pooling"}),
    "decoder": (decoder, {"project_before_resize", "merge_projections"}),
}


def reported(tmp_path, model, backend, options):
    path = tmp_path / "report.json"
    session = open_session(model, backend, {"report_path": path} | options)
    return session, json.loads(path.read_text())["graphs"][0]


@pytest.mark.parametrize("case", CASES)
def test_the_result_stays_and_the_estimate_falls(tmp_path, case):
    build, rewrites = CASES[case]
    model, feed = build()
    session, after = reported(tmp_path, model, "htp", {"soc_model": "52"})
    _, before = reported(tmp_path, model, "htp", {"soc_model": "52", "npu_rewrites": "0"})
    assert rewrites <= after["rewrites"].keys() - before["rewrites"].keys()
    if sys.platform == "linux":  # the compiler for Windows estimates no cycles
        assert after["stages"][0]["estimated_cycles"] < before["stages"][0]["estimated_cycles"]
    assert_close(session.run(None, feed), reference(model, feed), 1e-2)


@pytest.mark.parametrize("case", CASES)
def test_the_cpu_backend_runs_the_rewritten_graph(tmp_path, case):
    build, rewrites = CASES[case]
    model, feed = build()
    session, graph = reported(tmp_path, model, "cpu", {"npu_rewrites": "1"})
    assert rewrites <= graph["rewrites"].keys()
    assert not rewrites & reported(tmp_path, model, "cpu", {})[1]["rewrites"].keys()
    is_quantized = any(node.op_type == "QuantizeLinear" for node in model.graph.node)
    assert_close(session.run(None, feed), reference(model, feed), 1e-2 if is_quantized else 1e-5)


def test_reordering_pixels_on_the_matrix_unit_is_exact():
    model, feed = quantized_stem()
    outputs = [
        open_session(model, "htp", {"disable_rewrites": off}).run(None, feed) for off in ("", "stem_from_planes")
    ]
    np.testing.assert_array_equal(*outputs)


def test_picking_channels_keeps_sixteen_bits():
    model = parse(
        """(uint16[1,8,8,48] x) => (uint16[1,8,8,48] y) {
            real = DequantizeLinear(x, scale, zero)
            picked = Gather<axis=3>(real, order)
            y = QuantizeLinear(picked, scale, zero)
        }""",
        scale=np.float32(1e-4),
        zero=np.uint16(30000),
        order=np.arange(48)[::-1].copy(),
    )
    x = np.random.default_rng(0).integers(0, 65536, (1, 8, 8, 48), np.uint16)
    (y,) = open_session(model, "htp").run(None, {"x": x})
    assert np.abs(y.astype(int) - x[..., ::-1]).max() <= 4


@pytest.mark.parametrize("backend", ["cpu", "gpu", "htp"])
@pytest.mark.parametrize("groups", [1, 8])
def test_pytorchs_group_norm_is_one_operator(tmp_path, backend, groups):
    model, feed = between_convolutions(
        """rows = Reshape(a, split) normal = InstanceNormalization(rows, ones, zeros) back = Reshape(normal, merge)
           scaled = Mul(back, gamma) b = Add(scaled, beta)""",
        split=[0, groups, -1],
        merge=[1, 64, 24, 24],
        ones=np.ones(groups, np.float32),
        zeros=np.zeros(groups, np.float32),
        gamma=noise(64, 1, 1),
        beta=noise(64, 1, 1, seed=1),
    )
    session, graph = reported(tmp_path, model, backend, {})
    assert {"fuse_group_norm", "fold_scale", "fold_bias"} <= graph["rewrites"].keys()
    assert_close(session.run(None, feed), reference(model, feed), 1e-2 if backend == "htp" else 1e-5)


def test_a_rewrite_is_turned_off_by_name(tmp_path):
    _, graph = reported(tmp_path, attention(40)[0], "htp", {"disable_rewrites": " Split_Heads"})
    assert "fold_attention_scale" in graph["rewrites"]
    assert "split_heads" not in graph["rewrites"]
    with pytest.raises(InvalidArgument, match="the nearest is split_heads"):
        open_session(relu_model(), "htp", {"disable_rewrites": "split_head"})


def test_a_graph_that_fails_with_the_rewrites_goes_without(tmp_path, capfd):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "op": "SpaceToDepth", "do": 1002}])
    model, feed = stem()
    for message in "is tried without the NPU rewrites", "the cache says that it failed with them":
        session, graph = reported(tmp_path, model, None, shim.options | {"cache_dir": tmp_path / "cache"})
        assert message in capfd.readouterr().err
        assert [stage["on_cpu"] for stage in graph["stages"]] == [False]
        assert_close(session.run(None, feed), reference(model, feed), 1e-2)
