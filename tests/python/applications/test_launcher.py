"""`hexbridge python` and the choices of `register()`: programs that never name the provider, in their own processes."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from command_line import saved, split_model
from onnxruntime_ep_hexbridge._redirect import path_matches
from support import EP, LINUX_ONLY, cnn_model, log_text, parse, run_python

PRELUDE = """
import os, sys, numpy as np, onnxruntime as ort
CPU, EP = "CPUExecutionProvider", "QNNExecutionProvider"
def run(model="é cnn.onnx", *arguments, **keywords):
    session = ort.InferenceSession(model, *arguments, **keywords)
    shapes = {one.name: [d if isinstance(d, int) else 1 for d in one.shape] for one in session.get_inputs()}
    session.run(None, {name: np.ones(shape, "f") for name, shape in shapes.items()})
    return session
"""


@pytest.fixture(autouse=True)
def models(in_tmp_path):
    saved(cnn_model(), "é cnn.onnx")
    saved(split_model(), "split.onnx")


def launch(flags, program, code=0, **variables):
    Path("app.py").write_text(PRELUDE + textwrap.dedent(program), encoding="utf-8")
    command = [sys.executable, "-m", "onnxruntime_ep_hexbridge", "python", *flags.split(), "app.py"]
    variables = os.environ | {"PYTHONIOENCODING": "utf-8"} | variables
    done = subprocess.run(command, capture_output=True, timeout=300, env=variables)
    done.stdout, done.stderr = log_text(done.stdout), log_text(done.stderr)
    assert done.returncode == code, done.stderr
    done.lines = re.findall("^hexbridge: (.*)", done.stderr, re.MULTILINE)
    return done


def test_every_way_to_name_providers_ends_on_the_chosen_backend():
    done = launch(
        "--backend HTP -O wait_for_npu=true -O verify=strict",
        """
        import onnxruntime_ep_hexbridge as hexbridge
        by_device, by_policy = ort.SessionOptions(), ort.SessionOptions()
        devices = [device for device in ort.get_ep_devices() if device.ep_name == EP]
        by_device.add_provider_for_devices(devices, {"backend_type": "cpu"})
        by_policy.set_provider_selection_policy(ort.OrtExecutionProviderDevicePolicy.PREFER_CPU)
        hexbridge.register("cpu")
        for keywords in [
            {},
            {"providers": [CPU]},
            {"providers": [CPU], "provider_options": [{"arena_extend_strategy": "kSameAsRequested"}]},
            {"providers": ort.get_available_providers()},
            {"providers": ["CUDAExecutionProvider", (CPU, {})]},
            {"providers": [(EP, {"backend_path": "QnnCpu.dll"})]},
            {"sess_options": by_device},
            {"sess_options": by_policy},
        ]:
            session = run(**keywords)
            print(session.get_providers()[0], hexbridge.report(session)["summary"]["npu_share"])
        session.set_providers([CPU])
        print(session.get_providers()[0], 1.0)
        """,
    )
    assert done.stdout == f"{EP} 1.0\n" * 9
    assert "HexbridgeExecutionProvider".lower() not in done.stderr.lower()
    (line,) = done.lines
    assert re.fullmatch(r".*é cnn.onnx \(9 sessions\): all \d nodes on the NPU .*; 100% of its work on the NPU", line)


def test_without_flags_sessions_stay_where_they_were_and_that_is_said():
    done = launch("", "print(run(providers=[CPU]).get_providers()); run('split.onnx', None, [CPU, EP]); sys.exit(5)", 5)
    assert done.stdout == "['CPUExecutionProvider']\n"
    assert "does not name QNNExecutionProvider; 0%" in done.lines[0]
    assert "the providers before Hexbridge took every node" in done.lines[1]


def test_models_limits_the_redirect():
    done = launch(
        "-b cpu --models SPLIT",
        """
        saving = ort.SessionOptions()
        saving.optimized_model_filepath = "saved.onnx"
        for arguments in ["é cnn.onnx"], ["split.onnx"], [open("split.onnx", "rb").read()], ["split.onnx", saving]:
            print(run(*arguments).get_providers()[0] == EP)
        """,
    )
    assert done.stdout.split() == ["False", "True", "False", "False"]
    other, split, in_memory = done.lines
    assert "--models does not match it" in other
    assert "3 of 4 nodes on the CPU backend, in 2 partitions; 0% of its work on the NPU" in split
    assert "it saves an optimised model" in split
    assert "a model in memory" in in_memory


@pytest.mark.parametrize(
    ("pattern", "is_match"),
    [
        *(
            (pattern, True)
            for pattern in ["DET", "det.onnx", "*.onnx", "ocr [v2]/*", r"ocr [v2]\d?t.onnx", "./ocr [v2]"]
        ),
        *((pattern, False) for pattern in ["recogniser", "et.onnx", "e*.onnx", "*.ort", "ocr v/*"]),
    ],
)
def test_a_pattern_selects_a_path(pattern, is_match):
    assert path_matches(pattern, "ocr [v2]/det.onnx") == is_match


def test_workers_and_other_programs_are_reached_and_counted():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import os; os.environ['HIDDEN_ONE_RAN'] = str(os.getpid())")
    done = launch(
        "-b htp -O wait_for_npu=1 -O report_path=report.json",
        """
        import multiprocessing, subprocess
        kept = []
        def work(_):
            kept.append(run("split.onnx"))
            return kept[-1].get_providers()[0]
        if __name__ == "__main__":
            # The pool kills its workers, with their sessions alive.
            with multiprocessing.get_context("spawn").Pool(2) as pool:
                print(*pool.map(work, range(2), 1), flush=True)
            code = (
                "import importlib.util, os, sys; importlib.util.find_spec('onnxruntime');"
                "print('onnxruntime' in sys.modules, os.environ['HIDDEN_ONE_RAN'] == str(os.getpid()));"
                "import app; os.chdir('site'); print(app.run('../\\\\xe9 cnn.onnx').get_providers()[0])"
            )
            subprocess.run([sys.executable, "-c", code], check=True)
        """,
        PYTHONPATH=os.pathsep.join([str(Path("site").absolute()), os.environ.get("PYTHONPATH", "")]),
    )
    assert done.stdout.split() == [EP, EP, "False", "True", EP]
    split, cnn = done.lines
    assert re.search(r"split.onnx \(2 sessions\): 3 of 4 nodes on the NPU.*; [1-9]\d*% of its work", split)
    assert "100% of its work on the NPU" in cnn
    report = json.loads(Path("report.json").read_text(encoding="utf-8"))
    names = [Path(one["session"]["model"]).name for one in (report, *report["other_sessions"])]
    assert names == ["é cnn.onnx", "split.onnx", "split.onnx"]


@LINUX_ONLY
def test_a_fork_does_not_sum_up():
    done = launch("-b cpu", "run()\nif os.fork(): os.wait(); run('split.onnx')", ORT_DISABLE_TELEMETRY="1")
    assert len(done.lines) == 2


def test_the_summary_says_when_the_cpu_stood_in_and_when_a_session_failed():
    saved(parse("(float[n,8] x) => (float[n,8] y) { y = Tanh(x) }"), "open.onnx")
    done = launch("-b htp -O session.disable_cpu_ep_fallback=TRUE", "run(providers=[CPU]); run('split.onnx')", 1)
    assert "100%" in done.lines[0]
    assert "its session failed" in done.lines[1] and "CPU fallback is disabled" in done.lines[1]
    (line,) = launch("-b htp", "run('open.onnx')").lines
    assert "; 0% of its work on the NPU (the CPU answered during compiles" in line


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        ("-O nonsense", 2, "it takes KEY=VALUE"),
        ("--soc Pentium", 2, "X Elite"),
        ("-b cpu -b htp", 2, "given twice"),
        ("-O verfy=off", 0, "verfy is unknown or misspelt, and has no effect. The nearest is verify"),
        ("-b cpu", 0, "created no ONNX Runtime session"),
    ],
)
def test_a_mistake_is_named_before_the_program_runs(flags, code, cause):
    done = launch(flags, "print('ran')", code)
    assert cause in done.stderr
    assert done.stdout == ("ran\n" if code == 0 else "")


def test_register_takes_the_same_choices_and_the_tools_keep_their_reference():
    done = run_python(
        PRELUDE
        + textwrap.dedent("""
        import onnxruntime_ep_hexbridge as hexbridge
        from onnxruntime_ep_hexbridge._runner import config, sessions
        hexbridge.register(soc="SM8650", options={"wait_for_npu": True}, models="*cnn.onnx")
        hexbridge.register()
        report = hexbridge.report(run(providers=[CPU]))
        print(report["target"]["soc_model"], report["summary"]["npu_share"], *run("split.onnx").get_providers())
        print(*sessions.open_session("é cnn.onnx", config.SessionConfig().reference()).get_providers())
        """)
    )
    assert done.stdout.split() == ["57", "1.0", "CPUExecutionProvider", "CPUExecutionProvider"], done.stderr


def test_a_session_that_gives_us_no_node_is_told_why_once_and_without_the_alias():
    done = run_python(
        PRELUDE
        + textwrap.dedent("""
        import onnx, onnxruntime_ep_hexbridge, support
        onnxruntime_ep_hexbridge.register()
        first = run(providers=[(EP, {"backend_type": "cpu"})])
        quiet = ort.SessionOptions()
        quiet.log_severity_level = 4
        constant = support.parse("() => (float[2] y) { y = Neg(k) }", k=np.ones(2, "f")).SerializeToString()
        function = onnx.parser.parse_model(
            '<ir_version: 10, opset_import: ["": 21, "my": 1]> g (float[2] x) => (float[2] y)'
            '{ a = Neg(x) y = my.F(a) }'
            '<domain: "my", opset_import: ["": 21]> F (p) => (q) { q = Relu(p) }'
        ).SerializeToString()
        for model, settings, providers in [
            ("split.onnx", None, ort.get_available_providers()),
            ("split.onnx", quiet, ort.get_available_providers()),
            ("split.onnx", None, [CPU, *dict.fromkeys(d.ep_name for d in ort.get_ep_devices() if d.ep_name != CPU)]),
            (function, None, [CPU, (EP, {"backend_type": "cpu"})]),
            (constant, None, [EP]),
            ("split.onnx", None, ["CUDAExecutionProvider", CPU]),
            ("é cnn.onnx", first.get_session_options(), [(EP, {"backend_type": "cpu"})]),
        ]:
            run(model, settings, providers)
            print("\\nNEXT", file=sys.stderr, flush=True)
        """)
    )
    *said, _ = done.stderr.split("NEXT")
    assert [text.count("No node runs on Hexbridge") for text in said] == [1, 1, 1, 1, 1, 0, 0], done.stderr
    assert all("listed before it" in text for text in said[:4])
    assert "only constants" in said[4]
    assert "CUDAExecutionProvider" in said[5]
    assert "hexbridgeexecutionprovider" not in done.stderr.lower()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("del S._create_inference_session", "there is no InferenceSession._create_inference_session"),
        ("S._create_inference_session = lambda self, config: None", "takes (self, config)"),
        ("del binding.check_and_normalize_provider_args", "check_and_normalize_provider_args"),
        ("exec('def f(self, path): pass', vars(binding)); S.__init__ = binding.f", "__init__ does not call"),
    ],
)
def test_register_says_that_the_binding_has_changed(change, cause):
    done = run_python(f"""
        import onnxruntime, onnxruntime_ep_hexbridge as hexbridge
        from onnxruntime.capi import onnxruntime_inference_collection as binding
        S = onnxruntime.InferenceSession
        {change}
        try:
            hexbridge.register()
        except hexbridge.UnusableRuntime as error:
            print(error, onnxruntime.get_available_providers())
    """)
    assert "private parts of ONNX Runtime's Python binding" in done.stdout, done.stderr
    assert cause in done.stdout
    assert EP not in done.stdout
