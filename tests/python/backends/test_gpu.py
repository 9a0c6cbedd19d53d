"""The OpenCL backend through the provider, and what is sent to Qualcomm's GPU backend."""

import contextlib
import os
from collections import Counter

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from qualcomm import Qualcomm
from shim import HTP, LIBRARIES, OUR_CPU, Shim, library_name
from support import LINUX_ONLY, assert_close, cnn_model, noise, open_session, parse, reference, run_python, run_whole

OUR_GPU = LIBRARIES / library_name("HexbridgeGpu")
FEED = {"x": noise(1, 3, 8, 8)}
ADRENO = {"backend_id": 4, "faults": [{"call": "validate", "op": "BlockMatMul", "do": 3110}]}


def encoder():
    return parse(
        """(int64[batch,length] ids, float[batch,1,length] mask) => (float[batch,length,16] y) {
            words = Gather(table, ids)
            x = LayerNormalization(words, gamma, gamma)
            q = MatMul(x, w)
            k = Transpose<perm=[0,2,1]>(x)
            scores = MatMul(q, k)
            masked = Add(scores, mask)
            weights = Softmax(masked)
            y = MatMul(weights, x)
        }""",
        table=noise(20, 16),
        gamma=noise(16, scale=0.5),
        w=noise(16, 16, scale=0.2),
    )


def tokens(batch, length):
    return {"ids": np.arange(batch * length).reshape(batch, length) % 20, "mask": noise(batch, 1, length)}


def eight_bit_model():
    return parse(
        "(float[1,3,64] x) => (float[1,3,32] y) { real = DequantizeLinear<axis=1>(w, scales) y = MatMul(x, real) }",
        w=(noise(64, 32) * 30).astype(np.int8),
        scales=np.abs(noise(32, scale=0.1)) + 0.01,
    )


def four_bit_model():
    return parse(
        """(float[1,3,64] x) => (float[1,3,32] y) {
            y = com.microsoft.MatMulNBits<K=64, N=32, bits=4, block_size=32>(x, w, scales)
        }""",
        w=np.random.default_rng(0).integers(0, 256, (32, 2, 16), np.uint8),
        scales=np.abs(noise(64, scale=0.1)) + 0.01,
    )


def steps(rows):
    return [row for row in rows if row["Message"] == "NODE"]


@pytest.mark.parametrize("optimise", [False, True])
def test_a_network_runs_whole_and_is_profiled(optimise):
    rows = steps(run_whole(cnn_model(), "gpu", FEED, optimise=optimise))
    assert "conv" in rows[0]["Event Identifier"]
    assert sum(int(row["Time"]) for row in rows) > 0


def test_attention_is_one_step():
    rows = steps(run_whole(encoder(), "gpu", tokens(2, 9)))
    assert len(rows) == 4
    assert all(node in rows[-1]["Event Identifier"] for node in ("scores", "masked", "weights"))


def test_new_shapes_need_no_new_kernels_and_kernels_are_kept(tmp_path):
    code = f"""
        import conftest, pathlib
        from support import assert_close, open_session, reference
        from test_gpu import encoder, tokens
        session = open_session(encoder(), "gpu", {{"cache_dir": {str(tmp_path)!r}}})
        for feed in tokens(1, 8), tokens(3, 21), tokens(2, 50):
            assert_close(session.run(None, feed), reference(encoder(), feed), 1e-4)
            print(sorted((file.name, file.stat().st_mtime_ns) for file in pathlib.Path({str(tmp_path)!r}).iterdir()))
    """
    listings = Counter()
    for _ in range(2):
        done = run_python(code)
        assert done.returncode == 0, done.stderr
        listings.update(done.stdout.splitlines())
    assert list(listings.values()) == [6]
    assert len(list(tmp_path.glob("*.kernel"))) == 4


def test_an_index_out_of_range_names_its_node_and_spoils_nothing():
    session = open_session(encoder(), "gpu")
    feed = tokens(1, 8)
    with pytest.raises((Fail, InvalidArgument), match=r"words.*index 25 is out of range for a size of 20"):
        session.run(None, feed | {"ids": np.full((1, 8), 25)})
    assert_close(session.run(None, feed), reference(encoder(), feed), 1e-4)


@pytest.mark.parametrize("make", [eight_bit_model, four_bit_model])
def test_narrow_weights_are_saved_narrow_and_load(make, tmp_path):
    model, feed = make(), {"x": noise(1, 3, 64)}
    open_session(model, "gpu", keys={"ep.context_enable": 1, "ep.context_file_path": tmp_path / "ctx.onnx"})
    assert (tmp_path / "ctx_qnn.bin").stat().st_size < 64 * 32 * 2
    assert_close(open_session(tmp_path / "ctx.onnx", None).run(None, feed), reference(model, feed), 1e-4)


def test_half_precision_is_close_but_not_the_same():
    (half,) = open_session(cnn_model(), "gpu", {"gpu_precision": "fp16"}).run(None, FEED)
    (exact,) = reference(cnn_model(), FEED)
    assert 1e-5 < np.abs(half - exact).max() < 1e-2


def test_a_float16_model_keeps_the_range_of_float32_inside():
    model = parse("""(float16[2,8] x) => (float16[2,1] y) <int64[1] axes = {1}> {
        squares = Mul(x, x)
        total = ReduceSum(squares, axes)
        y = Sqrt(total)
    }""")
    x = np.full((2, 8), 1000, np.float16)
    assert_close(open_session(model, "gpu").run(None, {"x": x}), [np.full((2, 1), 2828, np.float16)], 1e-3)


def test_an_unknown_device_is_an_error_that_lists_the_known():
    with pytest.raises((Fail, InvalidArgument), match=r"(?s)no OpenCL device with device_id 99.*0: \w"):
        open_session(cnn_model(), "gpu", {"device_id": 99})


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ("HEXBRIDGE_OPENCL_LIBRARY", "no OpenCL library"),
        pytest.param("OCL_ICD_VENDORS", "no platform", marks=LINUX_ONLY),
    ],
)
def test_without_opencl_the_error_says_what_to_install_and_the_cpu_works(variable, cause, tmp_path):
    done = run_python(
        """
        import conftest
        from support import open_session, relu_model
        open_session(relu_model(), "cpu")
        print("the CPU works")
        open_session(relu_model(), "gpu")
        """,
        env=os.environ | {variable: str(tmp_path)},
    )
    assert "the CPU works" in done.stdout
    assert cause in done.stderr
    assert "pocl-opencl-icd" in done.stderr


def test_their_provider_runs_on_our_opencl_backend():
    with Qualcomm() as qualcomm:
        outputs, left = qualcomm.run(cnn_model().SerializeToString(), FEED, {"backend_path": OUR_GPU})
    assert left == []
    assert_close(outputs, reference(cnn_model(), FEED), 1e-4)


def test_an_adreno_gets_four_bit_weights_as_their_provider_encodes_them(tmp_path):
    ours, theirs = (Shim(tmp_path, OUR_CPU, blocks=True, **ADRENO) for _ in range(2))
    # Neither graph can be built here.
    with contextlib.suppress(Fail):
        open_session(four_bit_model(), None, ours.options)
    with Qualcomm() as qualcomm, contextlib.suppress(Exception):
        qualcomm.run(four_bit_model().SerializeToString(), {"x": noise(1, 3, 64)}, theirs.options)
    assert ours.calls("blocks")[0] == theirs.calls("blocks")[0]


@pytest.mark.parametrize("make", [eight_bit_model, four_bit_model])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_weights_that_an_adreno_refuses_are_widened(make, precision, tmp_path):
    """Qualcomm's NPU library stands in for it, and refuses narrow weights beside floats."""
    adreno, feed = Shim(tmp_path, HTP, **ADRENO), {"x": noise(1, 3, 64)}
    session = open_session(make(), None, adreno.options | {"gpu_precision": precision})
    assert_close(session.run(None, feed), reference(make(), feed), 1e-2)
    operators = [node["op"] for node in adreno.calls("finalize")[0]["nodes"]]
    assert operators.count("Cast") == (2 if precision == "fp16" else 0)
