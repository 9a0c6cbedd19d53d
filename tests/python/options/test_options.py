"""Every option works, or says that it has no effect and why."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import onnxruntime as ort
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from shim import HTP, LIBRARIES, QUALCOMM, Shim, library_name
from support import LINUX_ONLY, cnn_model, noise, open_session, parse, relu_model, run_python, run_whole

DOCS = Path(__file__).parents[3] / "docs"
FEED = {"x": noise(2, 8)}


def report_of(tmp_path, options, backend="htp", model=None, **more):
    open_session(model or relu_model(), backend, {"report_path": tmp_path / "report.json", **options}, **more)
    return json.loads((tmp_path / "report.json").read_text())


@pytest.mark.parametrize("page", ["options", "operators"])
def test_generated_pages_are_current(page):
    made = subprocess.run([LIBRARIES / "hexbridge-tool", page], capture_output=True, text=True, check=True).stdout
    assert (DOCS / f"{page}.md").read_text() == made, f"run: hexbridge-tool {page} > docs/{page}.md"


@pytest.mark.parametrize(
    ("options", "soc_model"),
    [
        ({}, 60),
        ({"soc_model": "0", "htp_arch": "0"}, 60),
        ({"htp_arch": " V75 "}, 57),
        ({"soc_model": "sm8650", "htp_arch": 75}, 57),
        ({"soc_model": "Snapdragon X Elite"}, 60),
        ({" SOC_MODEL": 69}, 69),
    ],
)
def test_chips_are_understood(options, soc_model, tmp_path):
    assert report_of(tmp_path, options)["target"]["soc_model"] == soc_model


@pytest.mark.parametrize(
    ("key", "value", "allowed"),
    [
        ("backend_type", "tpu", "cpu, gpu, htp"),
        ("backend_type", "genie", "unsupported"),
        ("htp_performance_mode", "fast", "burst"),
        ("profiling_level", "2", "off, basic, detailed"),
        ("rpc_control_latency", "low", "an integer from 0"),
        ("rpc_control_latency", "-1", "an integer from 0"),
        ("vtcm_mb", "8MB", "from 0 to 8"),
        ("vtcm_mb", "16", "from 0 to 8"),
        ("htp_graph_finalization_optimization_mode", "9", "from 0 to 3"),
        ("enable_htp_fp16_precision", "maybe", "0, 1, false or true"),
        ("htp_arch", "74", "73, 75"),
        ("soc_model", "9999", "SM8650"),
        ("device_id", "1", "the emulator has only 0"),
        ("run_timeout_s", "nan", "seconds"),
        ("num_graph_prepare_threads", "0", "from 1"),
        ("op_affinity", "absent.json", "cannot read"),
    ],
)
def test_a_bad_value_names_the_key_the_value_and_what_is_allowed(key, value, allowed, capfd):
    with pytest.raises(InvalidArgument, match=f"{key} cannot be '{value}'.*{allowed}"):
        open_session(relu_model(), "htp", {key: value}, strict=False)
    assert "Falling back" not in capfd.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"soc_model": 57, "htp_arch": 73}, "disagrees with soc_model=57"),
        ({"backend_path": "QnnCpu.dll"}, "disagree"),
        ({"enable_htp_prepare_only": 1}, "needs the session key ep.context_enable"),
        ({"disable_rewrites": "fuse_gleu"}, "nearest is fuse_gelu"),
        ({"op_packages": "Foo:bar"}, "OpType:path:symbol"),
        ({"shapes": "z=1x2"}, "inputs are x"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InvalidArgument, match=message):
        open_session(relu_model(), "htp", options)


@pytest.mark.parametrize(
    ("backend", "options", "keys", "warning"),
    [
        ("htp", {"htp_perfomance_mode": "burst"}, {}, "unknown.*nearest is 'htp_performance_mode'"),
        ("htp", {"enable_htp_fp16_precision": False}, {}, "fp16 either way"),
        ("htp", {"htp_performance_mode": "BURST"}, {}, "no effect on the emulator"),
        ("htp", {"enable_htp_shared_memory_allocator": True}, {}, "no effect here: libcdsprpc"),
        ("htp", {"extended_udma": 1}, {}, "needs v81"),
        ("cpu", {"vtcm_mb": 8}, {}, "no effect on the CPU backend: it is for the NPU"),
        ("cpu", {"profiling_file_path": "p.csv"}, {}, "no effect while profiling_level is off"),
        ("cpu", {"ep.context_enable": 1}, {}, "belongs in SessionOptions"),
        ("cpu", {}, {"session.profiling_level": "basic"}, 'provider_options=..."?profiling_level'),
        ("cpu", {}, {"qnn.perf_mode": "burst"}, "belongs in RunOptions"),
        ("cpu", {"keep_on_cpu": "yy"}, {}, "No node or operator is named 'yy'"),
    ],
)
def test_an_option_without_effect_says_so(backend, options, keys, warning, capfd):
    open_session(relu_model(), backend, options, keys=keys).run(None, FEED)
    assert re.search(warning, capfd.readouterr().err)


def test_every_accepted_option_without_effect_gives_its_reason(capfd):
    section = (DOCS / "options.md").read_text().split("## Accepted, with no effect")[1]
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|.*\| (.*) \|$", section, re.MULTILINE)
    assert len(rows) > 15
    open_session(relu_model(), "htp", {key: "info" if "one of" in values else "1" for key, values, _ in rows})
    said = capfd.readouterr().err
    for key, _, reason in rows:
        assert re.search(f"{key}=\\w+ has no effect. {re.escape(reason)}", said)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("qnn.rpc_control_latency", "low", "qnn.rpc_control_latency cannot be 'low'"),
        ("qnn.perf_mode", "fast", "qnn.perf_mode cannot be 'fast'"),
        ("qnn.htp_perf_mode_post_run", "fast", "cannot be 'fast'"),
        ("qnn.lora_config", "adapter.txt", "LoRA adapters are unsupported"),
    ],
)
def test_a_bad_run_option_fails_that_run_alone(key, value, message):
    session, run = open_session(relu_model(), "cpu"), ort.RunOptions()
    run.add_run_config_entry(key, value)
    with pytest.raises(InvalidArgument, match=message):
        session.run(None, FEED, run)
    assert session.run(None, FEED)[0].min() == 0


def test_run_and_dynamic_options_say_when_they_have_no_effect(capfd):
    session, run = open_session(relu_model(), "cpu"), ort.RunOptions()
    run.add_run_config_entry("qnn.perf_mode", "Burst")
    for _ in range(2):
        session.run(None, FEED, run)
    session.set_ep_dynamic_options(
        {"ep.dynamic.workload_type": "Efficient", "kvcache_rewind": "0", "ep.dynamic.x": "1"}
    )
    said = capfd.readouterr().err
    assert said.count("qnn.perf_mode) has no effect on the CPU backend") == 1
    for part in "workload_type has no effect", "Genie is unsupported", "'ep.dynamic.x' is unknown":
        assert part in said
    with pytest.raises(Exception, match="workload_type cannot be 'lazy'"):
        session.set_ep_dynamic_options({"ep.dynamic.workload_type": "lazy"})


def test_op_affinity_pins_types_and_names(tmp_path):
    pins = {"op_type": {"Relu": "CPU", "Softmax": "cpu", "Conv": "htp"}, "op_name": {"y": "htp", "pool": "cpu"}}
    (tmp_path / "pins.json").write_text(json.dumps(pins))
    options = {"op_affinity": tmp_path / "pins.json"}
    assert [n["name"] for n in report_of(tmp_path, options, model=cnn_model(), strict=False)["refused"]] == [
        "relu",
        "pool",
    ]
    (tmp_path / "pins.json").write_text('{"op_type": {"Relu": "gpu"}}')
    with pytest.raises(InvalidArgument, match="pins Relu to gpu"):
        open_session(cnn_model(), "htp", options)


@pytest.mark.parametrize(
    ("pins", "warning"),
    [
        ({"op_type": {"Rellu": "cpu"}}, "No operator is named 'rellu'"),
        ({"op_type": {"y": "cpu"}}, "No operator is named 'y'"),
        ({"op_name": {"Relu": "cpu"}}, "No node is named 'Relu'"),
    ],
)
def test_a_pin_that_has_no_effect_gets_a_warning(pins, warning, tmp_path):
    (tmp_path / "pins.json").write_text(json.dumps(pins), encoding="utf-8-sig")
    assert warning in report_of(tmp_path, {"op_affinity": tmp_path / "pins.json"}, "cpu")["warnings"][0]


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_an_affinity_file_in_another_encoding_is_named(encoding, tmp_path):
    (tmp_path / "pins.json").write_text('{"op_name": {"é": "cpu"}}', encoding=encoding)
    with pytest.raises(InvalidArgument, match=r"op_affinity cannot be .*not JSON in UTF-8"):
        open_session(relu_model(), "cpu", {"op_affinity": tmp_path / "pins.json"})


def test_io_quantization_can_be_left_to_ort(tmp_path, capfd):
    model = parse("""(float[8] x) => (float[8] y) <float s = {0.1}, uint8 z = {128}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  r = Add(d, d)
        p = QuantizeLinear(r, s, z)  y = DequantizeLinear(p, s, z)
    }""")
    report = report_of(tmp_path, {"offload_graph_io_quantization": True}, model=model, strict=False)
    assert [node["name"] for node in report["refused"]] == ["q", "y"]
    assert "hexbridge" not in capfd.readouterr().err


def test_graphs_are_dumped_as_json(tmp_path):
    options = {"dump_json_qnn_graph": 1, "json_qnn_graph_dir": tmp_path / "qnn"}
    open_session(cnn_model(), "htp", options | {"dump_qnn_ep_input_graph": 1, "dump_qnn_ep_input_graph_dir": tmp_path})
    (lowered,), (given,) = (tmp_path / "qnn").iterdir(), tmp_path.glob("*_qnn_ep_input_graph.json")
    assert "Conv2d" in {node["type"] for node in json.loads(lowered.read_text())["graph"]["nodes"].values()}
    assert [node["name"] for node in json.loads(given.read_text())["nodes"]] == [n.name for n in cnn_model().graph.node]


@pytest.mark.parametrize(
    "name", ["QnnHtp.dll", "libQnnHtp.so", "qnnhtp", HTP, "QnnCpu.dll", QUALCOMM / library_name("QnnCpu")]
)
def test_backend_path_takes_any_spelling(name):
    rows = run_whole(relu_model(), None, FEED, options={"backend_path": name}, tolerance=1e-2)
    assert any("Emulator" in row["Event Identifier"] for row in rows) == ("htp" in Path(name).name.lower())


def patched_copy(folder, offset, data):
    contents = bytearray((LIBRARIES / "libQnnShim.so").read_bytes())
    contents[offset : offset + len(data)] = data
    (folder / "other.so").write_bytes(contents)
    return folder / "other.so"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: "QnnAbsent.dll", "libQnnAbsent.so was not found. Searched: .*onnxruntime_qnn"),
        (lambda d: d / "libQnnHtp.so", "does not exist"),
        (lambda d: QUALCOMM / "QnnHtp.dll", "This platform's name for it is .*libQnnHtp.so"),
        (lambda d: "C:\bin\new\\QnnHtp.dll", r"C:\\bin\\new.*control characters"),
        (lambda d: patched_copy(d, 18, b"\xb7\0"), r"built for Linux AArch64.*this process is Linux x86-64"),
        (lambda d: patched_copy(d, 0, b"MZ" + bytes(58) + b"@\0\0\0PE\0\0d\xaa"), "built for Windows ARM64"),
        (lambda d: patched_copy(d, 0, b"text"), "is not a shared library"),
        (lambda d: QUALCOMM / "libQnnSystem.so", "is not a QNN backend"),
        (lambda d: "QnnGpu.dll", "needs an Adreno GPU, and does not start on x86"),
        (lambda d: Shim(d, api_minor=27).path, "QNN API 2.27.*2.36.*skip_qnn_version_check"),
    ],
)
@LINUX_ONLY
def test_a_backend_that_will_not_load_is_an_exception_with_its_cause(make, message, tmp_path):
    with pytest.raises(Fail, match=message):
        open_session(relu_model(), None, {"backend_path": make(tmp_path)}, strict=False)


@LINUX_ONLY
def test_a_missing_dependency_is_named(tmp_path):
    done = run_python(f"""
        import onnxruntime_ep_hexbridge, support
        onnxruntime_ep_hexbridge.register()
        support.open_session(support.relu_model(), None, {{"backend_path": {str(shutil.copy(HTP, tmp_path))!r}}})
    """)
    assert re.search(r"missing dependency: libc\+\+", done.stderr)


def test_the_version_check_can_be_skipped(tmp_path):
    options = Shim(tmp_path, api_minor=27).options | {"skip_qnn_version_check": "True"}
    assert open_session(relu_model(), None, options).run(None, FEED)[0].min() == 0


def test_the_graph_is_printed_after_the_passes_that_are_named(capfd):
    open_session(relu_model(), "htp", {"print_after_pass": "Legalize, simplify"})
    log = capfd.readouterr().err
    assert re.findall(r"After the pass (\w+)", log) == ["simplify", "legalize"]
    assert "= Relu %" in log
    with pytest.raises(Exception, match="the nearest is legalize"):
        open_session(relu_model(), "htp", {"print_after_pass": "legalise"})
