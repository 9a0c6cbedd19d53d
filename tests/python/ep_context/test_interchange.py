"""Qualcomm's provider and libraries as the oracle for our use of QNN, in both directions."""

import os
import shutil

import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph
from qualcomm import Qualcomm
from saved_models import encoder, quantized
from shim import OUR_CPU, Shim
from support import assert_close, cnn_model, noise, open_session, parse, reference, run_python

HTP = {"backend_type": "htp", "soc_model": 60, "enable_htp_fp16_precision": 1}
FEED = {"x": noise(1, 3, 8, 8)}


@pytest.fixture(scope="module")
def qualcomm():
    with Qualcomm() as provider:
        yield provider


def two_partitions():
    """Qualcomm's provider leaves Sinh to ONNX Runtime."""
    return parse("(float[1,8] x) => (float[1,8] y) { a = Tanh(x) b = Sinh(a) y = Sigmoid(b) }"), {"x": noise(1, 8)}


MODELS = {"cnn": lambda: (cnn_model(), FEED), "encoder": encoder, "quantised": quantized}


@pytest.mark.parametrize("name", MODELS)
def test_their_provider_runs_on_our_cpu_backend(name, qualcomm, tmp_path):
    model, feed = MODELS[name]()
    # It keeps quantised graphs from a backend that calls itself the CPU.
    shim = Shim(tmp_path, OUR_CPU, backend_id=4 if name == "quantised" else 3)
    outputs, left = qualcomm.run(model.SerializeToString(), feed, shim.options | {"offload_graph_io_quantization": 0})
    assert left == []
    assert len(shim.calls("execute")) == 1
    assert_close(outputs, reference(model, feed), 1e-4)


@pytest.mark.parametrize(
    "node",
    [
        "LRN<size=5, alpha=0.7, beta=0.6, bias=2.0>(x)",
        "GridSample(x, grid)",
        'GridSample<mode="nearest", padding_mode="border">(x, grid)',
        'GridSample<padding_mode="reflection", align_corners=1>(x, grid)',
    ],
)
def test_our_cpu_backend_has_the_primitives_of_chips_without_fp16(node, qualcomm):
    model = parse(f"(float[2,6,5,7] x, float[2,5,7,2] grid) => (float[2,6,5,7] y) {{ y = {node} }}")
    feed = {"x": noise(2, 6, 5, 7), "grid": noise(2, 5, 7, 2, scale=1.5)}
    outputs, left = qualcomm.run(model.SerializeToString(), feed, {"backend_path": OUR_CPU})
    assert left == []
    assert_close(outputs, reference(model, feed), 1e-4)


@pytest.mark.parametrize("embed", [0, 1])
@pytest.mark.parametrize("name", MODELS)
def test_our_context_models_load_in_their_provider(name, embed, qualcomm, tmp_path):
    model, feed = MODELS[name]()
    path = tmp_path / "ctx.onnx"
    open_session(
        model, "htp", keys={"ep.context_enable": 1, "ep.context_file_path": path, "ep.context_embed_mode": embed}
    )
    outputs, left = qualcomm.run(path, feed, HTP)
    assert left == []
    assert_close(outputs, reference(model, feed), 2e-2)


def save_theirs(qualcomm, path, model, feed, embed=0, **options):
    keys = {"ep.context_enable": 1, "ep.context_file_path": path, "ep.context_embed_mode": embed}
    return qualcomm.run(model.SerializeToString(), feed, HTP | options, keys)


@pytest.mark.parametrize("embed", [0, 1])
@pytest.mark.parametrize("make", [*MODELS.values(), two_partitions])
def test_their_context_models_load_in_ours(make, embed, qualcomm, tmp_path):
    model, feed = make()
    theirs, _ = save_theirs(qualcomm, tmp_path / "ctx.onnx", model, feed, embed, offload_graph_io_quantization=1)
    operators = [node.op_type for node in onnx.load(tmp_path / "ctx.onnx").graph.node]
    assert operators.count("EPContext") == (2 if make is two_partitions else 1)
    assert ("QuantizeLinear" in operators) == (make is quantized)
    assert_close(open_session(tmp_path / "ctx.onnx", None).run(None, feed), theirs, 2e-2)


def wrap(path, binary):
    """A context model as outside tools write it: names of its own, and few attributes."""
    model = parse("(float[1,3,8,8] image) => (float[1,5] scores) { scores = com.microsoft.EPContext(image) }")
    attributes = {"ep_cache_context": binary, "embed_mode": 0, "source": "Qnn"}
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*item) for item in attributes.items())
    onnx.save(model, path)
    return path


def test_a_binary_wrapped_by_another_tool_loads_and_is_checked(qualcomm, tmp_path):
    theirs, _ = save_theirs(qualcomm, tmp_path / "ctx.onnx", cnn_model(), FEED, soc_model=57)
    path = wrap(tmp_path / "wrapped.onnx", "ctx_qnn.bin")
    assert_close(open_session(path, "htp").run(None, {"image": FEED["x"]}), theirs, 1e-6)
    with pytest.raises(InvalidGraph, match=r"ctx_qnn\.bin.*made for v75, and this chip is v73"):
        open_session(path, "htp", {"soc_model": 60})
    with pytest.raises(InvalidGraph, match="made by a newer SDK"):
        open_session(path, None, Shim(tmp_path, build_id="v2.47.0").options)
    whole = (tmp_path / "ctx_qnn.bin").read_bytes()
    for size in 0, 100, len(whole) // 2, len(whole) - 64:
        (tmp_path / "ctx_qnn.bin").write_bytes(whole[:size])
        with pytest.raises(InvalidGraph, match=r"ctx_qnn\.bin.*(empty|cut short)"):
            open_session(path, "htp")


def test_their_binary_for_an_x_elite_is_tried_on_an_x2(qualcomm, tmp_path, capfd):
    theirs, _ = save_theirs(qualcomm, tmp_path / "ctx.onnx", cnn_model(), FEED)
    x2 = Shim(tmp_path, chip={"soc_model": 88, "arch": 81})
    assert_close(open_session(tmp_path / "ctx.onnx", None, x2.options).run(None, FEED), theirs, 1e-6)
    assert "made for v73, and this chip is v81" in capfd.readouterr().err


def test_onnx_runtime_is_told_how_a_compiled_model_suits_the_chip(qualcomm, tmp_path):
    def text_of(name):
        (entry,) = [entry for entry in onnx.load(tmp_path / name).metadata_props if "compatibility" in entry.key]
        return entry.value

    def ours(soc_model, **cues):
        keys = {"ep.context_enable": 1, "ep.context_file_path": tmp_path / f"{soc_model}.onnx"}
        open_session(cnn_model(), None, Shim(tmp_path, **cues).options | {"soc_model": soc_model}, keys=keys)
        return text_of(f"{soc_model}.onnx")

    def theirs(soc_model):
        save_theirs(qualcomm, tmp_path / f"theirs{soc_model}.onnx", cnn_model(), FEED, soc_model=soc_model)
        return text_of(f"theirs{soc_model}.onnx")

    optimal, recompile, unsupported = "EP_SUPPORTED_OPTIMAL", "EP_SUPPORTED_PREFER_RECOMPILATION", "EP_UNSUPPORTED"
    verdicts = [
        *((make(57), optimal) for make in (ours, theirs)),
        *((make(60), recompile) for make in (ours, theirs)),
        *((make(soc_model), unsupported) for make in (ours, theirs) for soc_model in (36, 69)),
        (ours("v73,v75"), optimal),
        (ours(67, build_id="v2.99.0"), unsupported),
        ("hexbridge:1:75", optimal),
        ("hexbridge:1:0", optimal),
        ("v2:6:2.99.0:5.99.0:75:0:0:0", unsupported),
        ("v2:6:2.47.0:5.47.0:75:0:16:0", unsupported),
        ("6:2.47.0:5.47.0:3.3.4:73:0", recompile),
        ("another:1:75", "EP_NOT_APPLICABLE"),
    ]
    code = f"""
        import onnxruntime as ort, onnxruntime_ep_hexbridge, support
        onnxruntime_ep_hexbridge.register()
        devices = [device for device in ort.get_ep_devices() if device.ep_name == support.EP]
        for text, _ in {verdicts!r}:
            print(ort.capi._pybind_state.get_model_compatibility_for_ep_devices(devices[:1], text).name)
    """
    done = run_python(code, env=Shim(tmp_path, chip={"soc_model": 57, "arch": 75}).as_installed())
    assert done.stdout.split() == [verdict for _, verdict in verdicts], done.stderr


def test_an_input_that_is_not_dense_is_passed_on_as_it_is(qualcomm, tmp_path):
    native_layout = 8
    theirs, _ = save_theirs(qualcomm, tmp_path / "ctx.onnx", cnn_model(), FEED)
    shim = Shim(tmp_path, input_formats={"x": native_layout})
    shutil.copy(shim.path, shim.folder / "libQnnSystem.so")
    for options in {}, {"run_timeout_s": 60}:
        assert_close(open_session(tmp_path / "ctx.onnx", None, shim.options | options).run(None, FEED), theirs, 1e-6)
    assert [call["input_formats"] for call in shim.calls("execute")] == [[native_layout]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("library", ["libQnnHtp.so", "libQnnCpu.so"])
def test_the_oldest_libraries_that_we_claim_work(library):
    """.ci/slow unpacks onnxruntime-qnn 2.3.0, which also has Qualcomm's CPU backend, into OLDEST_QNN."""
    path = os.path.join(os.environ["OLDEST_QNN"], "onnxruntime_qnn", library)
    done = run_python(f"""
        import onnxruntime_ep_hexbridge, support, test_interchange
        onnxruntime_ep_hexbridge.register()
        for model, feed in test_interchange.encoder(), (support.cnn_model(), test_interchange.FEED):
            session = support.open_session(model, None, {{"backend_path": {path!r}}})
            support.assert_close(session.run(None, feed), support.reference(model, feed), 1e-2)
    """)
    assert done.returncode == 0, done.stderr
