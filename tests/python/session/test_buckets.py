import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from support import assert_close, masked_feed, masked_model, noise, open_session, parse, reference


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


@pytest.mark.parametrize("body", ["y = Softmax(x)", "y = Concat<axis=0>(x, x)", "y = ReduceMean(x)"])
def test_padding_that_changes_the_answer_is_refused(body):
    session = open_session(parse(f"(float[n] x) => (float[m] y) {{ {body} }}"), "htp", {"shape_buckets": "n:8"})
    for _ in range(2):
        with pytest.raises(InvalidArgument, match=r"shape_buckets=n:8 .* changes the output 'y'"):
            session.run(None, {"x": np.abs(noise(5))})


@pytest.mark.parametrize(
    ("body", "first"),
    [
        ("y = ReduceMean(x, axis)", np.zeros((1, 1, 5))),
        ("y = ReduceMax(x, axis)", np.ones((1, 1, 5))),
        ("y = ReduceMin(x, axis)", -np.ones((1, 1, 5))),
        ("y = AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1>(x)", noise(1, 1, 6)),
    ],
    ids=["zeros", "positive", "negative", "whole_windows"],
)
def test_a_first_input_that_hides_the_padding_does_not_pass(body, first):
    model = parse(f"(float[1,1,n] x) => (float[1,1,m] y) {{ {body} }}", axis=[2])
    with pytest.raises(InvalidArgument, match=r"shape_buckets=n:8 .* changes the output 'y'"):
        open_session(model, "cpu", {"shape_buckets": "n:8"}).run(None, {"x": first.astype(np.float32)})


def test_ids_that_equal_the_padding_do_not_pass():
    model = parse("(int64[n] ids) => (float[1,1] y) { e = Gather(table, ids) y = ReduceMean(e) }", table=noise(9, 4))
    with pytest.raises(InvalidArgument, match="changes the output 'y'"):
        open_session(model, "cpu", {"shape_buckets": "n:8"}).run(None, {"ids": np.zeros(5, np.int64)})


def test_a_mask_in_floats_still_passes():
    model = masked_model()
    model.graph.input[1].type.tensor_type.elem_type = model.graph.input[0].type.tensor_type.elem_type
    feed = masked_feed(5) | {"mask": np.ones((1, 5), np.float32)}
    session = open_session(model, "cpu", {"shape_buckets": "length:8"})
    assert_close(session.run(None, feed), reference(model, feed), 1e-4)


@pytest.mark.parametrize("text", ["lenght:8", "length", "length:0", "length:8,big"])
def test_a_bad_bucket_is_named(text):
    with pytest.raises(InvalidArgument, match=f"shape_buckets cannot hold '{text}'"):
        open_session(masked_model(), "cpu", {"shape_buckets": text})
