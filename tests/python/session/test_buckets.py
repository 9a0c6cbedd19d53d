import numpy as np
import pytest
import sized_graphs
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from support import (
    LINUX_ONLY,
    TOLERANCE,
    assert_close,
    masked_feed,
    masked_model,
    noise,
    open_session,
    parse,
    reference,
)


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_lengths_are_padded_and_cut_back(backend, capfd):
    model = masked_model()
    session = open_session(model, backend, {"shape_buckets": " length: 16, 8 "})
    for length in 3, 8, 5, 9, 16:
        assert_close(session.run(None, masked_feed(length)), reference(model, masked_feed(length)), 1e-2)
    assert capfd.readouterr().err.count("new shape") == (2 if backend == "htp" else 0)


def test_a_length_beyond_the_buckets_runs_with_a_warning(capfd):
    session = open_session(masked_model(), "cpu", {"shape_buckets": "length:4"})
    assert_close(session.run(None, masked_feed(6)), reference(masked_model(), masked_feed(6)), 1e-4)
    assert "length=6 is beyond the largest" in capfd.readouterr().err


def test_outputs_of_another_length_are_cut_right():
    model = parse("(float[1,2,n] x) => (float[1,3,m] y) { y = Conv<strides=[2]>(x, w) }", w=noise(3, 2, 3))
    feed = {"x": noise(1, 2, 9)}
    assert_close(open_session(model, "cpu", {"shape_buckets": "n:16"}).run(None, feed), reference(model, feed), 1e-4)


@pytest.mark.parametrize(
    "body", ["y = Softmax(x)", "y = Concat<axis=0>(x, x)", "y = ReduceMean(x)", "y = ReduceMin(x)"]
)
def test_a_model_needs_no_mask_of_its_own(body, capfd):
    model = parse(f"(float[n] x) => (float[m] y) {{ {body} }}")
    session = open_session(model, "htp", {"shape_buckets": "n:12"})
    for length in 5, 12, 1:
        feed = {"x": np.abs(noise(length))}
        assert_close(session.run(None, feed), reference(model, feed), 1e-2)
    assert capfd.readouterr().err.count("new shape: x=12.") == 1


def save(model, backend, options, path):
    keys = {"ep.context_enable": 1, "ep.context_file_path": path, "ep.context_embed_mode": 1}
    open_session(model, backend, options, keys=keys)
    return path


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_a_context_model_takes_any_size_up_to_its_largest(backend, tmp_path):
    model = sized_graphs.chain(["conv_same", "positions", "instance_norm", "causal_attention", "concat"])
    options = {"shape_buckets": "height:6; width:8,20", "shapes": "batch=2"}
    session = open_session(save(model, backend, options, tmp_path / "ctx.onnx"), backend)
    for height, width in (5, 13), (6, 20), (3, 1), (4, 8), (6, 9):
        feed = sized_graphs.feed(2, height, width)
        assert_close(session.run(None, feed), reference(model, feed), TOLERANCE[backend])
    with pytest.raises(InvalidArgument, match=r"not compiled for z=2x4x6x21. It has up to \[z=2x4x6x8\]"):
        session.run(None, sized_graphs.feed(2, 6, 21))


@pytest.mark.parametrize(
    ("backend", "options", "most"),
    [("cpu", {}, 1.1), pytest.param("htp", {"share_weights": 1, "enable_htp_prepare_only": 1}, 0.9, marks=LINUX_ONLY)],
)
def test_the_capacities_of_a_context_model_hold_the_weights_once(backend, options, most, tmp_path):
    """The NPU holds them in fp16, so three copies would be 1.5 times the model's."""
    weights = noise(1024, 1024, scale=0.03)
    model = parse("(float[1,n,1024] x) => (float[1,n,1024] y) { p = MatMul(x, w)  y = Softmax<axis=1>(p) }", w=weights)
    saved = save(model, backend, options | {"shape_buckets": "n:4,8,16"}, tmp_path / "ctx.onnx")
    assert saved.stat().st_size < most * weights.nbytes


def test_a_context_model_keeps_exact_sizes_where_it_cannot_pad(tmp_path, capfd):
    model = parse("""(float[n] x) => (float[n] y) {
        size = Size(x)  top = Cast<to=1>(size)  low = Neg(top)  y = Clip(x, low, top)
    }""")
    session = open_session(save(model, "cpu", {"shape_buckets": "n:4,8"}, tmp_path / "ctx.onnx"), "cpu")
    assert capfd.readouterr().err.count("cannot be padded because of node 'y' (Clip)") == 1
    feed = {"x": noise(8, scale=9)}
    assert_close(session.run(None, feed), reference(model, feed), 1e-4)
    with pytest.raises(InvalidArgument, match="not compiled for x=5"):
        session.run(None, {"x": noise(5)})


@pytest.mark.parametrize("text", ["lenght:8", "length", "length:0", "length:8,big"])
def test_a_bad_bucket_is_named(text):
    with pytest.raises(InvalidArgument, match=f"shape_buckets cannot hold '{text}'"):
        open_session(masked_model(), "cpu", {"shape_buckets": text})
