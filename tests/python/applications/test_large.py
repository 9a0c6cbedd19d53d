"""Models at the sizes that users bring, and past our limits."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from qualcomm import Qualcomm
from support import chain_model, noise, open_session, parse, reference, run_whole


@pytest.mark.parametrize(("dims", "message"), [("1," * 16 + "2", "rank.*16"), ("65536,65536,2", "elements")])
def test_a_tensor_past_the_limits_is_refused(dims, message):
    with pytest.raises(Fail, match=message):
        open_session(parse(f"(float[{dims}] x) => (float[{dims}] y) {{ y = Relu(x) }}"), "cpu")


def test_nesting_past_the_limit_is_refused():
    body = "y0 = Relu(x)"
    for n in range(17):
        branches = f"then_branch = t{n} () => (float[2] y{n}) {{ {body} }}, "
        branches += f"else_branch = e{n} () => (float[2] z{n}) {{ z{n} = Neg(x) }}"
        body = f"y{n + 1} = If(choice) <{branches}>"
    with pytest.raises(Fail, match="deeper than the limit of 16"):
        open_session(parse(f"(bool choice, float[2] x) => (float[2] y17) {{ {body} }}"), "cpu")


@pytest.mark.slow
def test_a_graph_of_50000_nodes_runs():
    run_whole(chain_model(50_000), "cpu", {"x": noise(2, 8)}, options={"profiling_level": "basic"})


@pytest.mark.slow
def test_weights_beyond_2_gb_run(tmp_path):
    width, layers = 8192, 9
    steps = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(layers))
    model = parse(f"(float[n,{width}] x0) => (float[n,{width}] x{layers}) {{ {steps} }}")
    with open(tmp_path / "weights", "wb") as file:
        for n in range(layers):
            tensor = model.graph.initializer.add(name=f"w{n}", data_type=onnx.TensorProto.FLOAT, dims=[width, width])
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": "weights", "offset": file.tell(), "length": 4 * width**2}.items():
                tensor.external_data.add(key=key, value=str(value))
            np.roll(np.eye(width, dtype=np.float32), n, axis=1).tofile(file)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    x = noise(2, width)
    (y,) = open_session(tmp_path / "model.onnx", "cpu").run(None, {"x0": x})
    (tmp_path / "weights").unlink()
    np.testing.assert_array_equal(y, np.roll(x, sum(range(layers)), axis=1))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["QnnCpu.dll", "QnnHtp.dll"])
def test_optimum_answers_questions(backend):
    example = Path(__file__).parents[3] / "examples/optimum_question_answering.py"
    answers = subprocess.run([sys.executable, example, backend], capture_output=True, text=True, check=True).stdout
    assert [line.split("? ")[1] for line in answers.splitlines()] == ["Thomas Telford", "97 kilometres long", "1822"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most"), [("mobilenetv2-w8a8", 0.4), ("minilm-w8a16", 0.04)])
def test_a_quantised_model_is_whole_on_a_chip_without_fp16(name, most, tmp_path):
    """A deep quantised model drifts by itself, most with random weights. Qualcomm's provider shows by how much."""
    folder = Path(os.environ.get("ZOO", Path.home() / ".cache/qnn-zoo"), name)
    if not (folder / "inputs.npz").exists():
        subprocess.run([Path(__file__).parents[3] / "bench/zoo.py", name], check=True)
    model, feed, report = folder / "model.onnx", dict(np.load(folder / "inputs.npz")), tmp_path / "report.json"
    (ours,) = open_session(model, "htp", {"soc_model": 93, "report_path": report}).run(None, feed)
    graphs = json.loads(report.read_text())["graphs"]
    assert [stage["on_cpu"] for graph in graphs for stage in graph["stages"]] == [False]
    with Qualcomm() as qualcomm:
        (theirs,), _ = qualcomm.run(str(model), feed, {"backend_type": "htp", "soc_model": 93})
    (wanted,) = reference(onnx.load(model), feed)
    our_error, their_error = (np.linalg.norm(got - wanted) / np.linalg.norm(wanted) for got in (ours, theirs))
    assert our_error <= min(most, 1.2 * their_error)
