"""Faults that are planted in a model, and what `hexbridge repro` lets out of it."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import deep_model, hexbridge, quantized_model, saved, split_model
from onnxruntime_ep_hexbridge._errors import RunError
from onnxruntime_ep_hexbridge._model.anonymize import anonymize
from onnxruntime_ep_hexbridge._model.edit import ModelWithInputs, prepare_for_editing
from onnxruntime_ep_hexbridge._model.models import graphs_of, load_model
from onnxruntime_ep_hexbridge._model.noise import noise_like
from operator_rows import ROWS
from shim import OUR_CPU, Shim
from support import noise, parse, relu_model

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def unpacked(original):
    """The archive's model, once it is clear that no name and no number of the original's weights is in any member."""
    with zipfile.ZipFile("hexbridge-repro.zip") as archive:
        assert sorted(archive.namelist()) == ["doctor.json", "inputs.npz", "model.onnx", "repro.json", "repro.py"]
        everything = b"".join(map(archive.read, archive.namelist()))
        archive.extractall("repro")
    assert b"secret" not in everything
    for tensor in original.graph.initializer:
        if tensor.name.startswith("secret"):
            data = tensor.raw_data
            assert not any(data[start : start + 8] in everything for start in range(0, len(data) - 7, 8))
    model = onnx.load("repro/model.onnx")
    return model, [node.op_type for node in model.graph.node]


def run_script(*words):
    return subprocess.run([sys.executable, "repro/repro.py", *words], capture_output=True, text=True, timeout=120)


def test_a_hang_comes_down_to_a_few_nodes(tmp_path):
    model = deep_model("next = PRelu(half, secret_slopes)", secret_slopes=noise(16))
    shim = Shim(tmp_path, OUR_CPU, faults=[{"call": "execute", "do": "hang", "op": "Prelu"}])
    outcome = hexbridge("repro", saved(model, "secret.onnx"), "--backend-path", shim.path, "--timeout", 1.5)
    small, operators = unpacked(model)
    assert len(model.graph.node) >= 200
    assert (outcome.code, operators) == (0, ["PRelu"])
    assert list(small.graph.initializer[0].dims) == [16]
    for text in "(hang)", "float32 16, noise of like range", "In your model: next.":
        assert text in outcome.out
    assert json.loads(Path("repro/doctor.json").read_text())["backends"][0]["library"].endswith("libQnnShim.so")
    assert "passed run_timeout_s" in run_script(f"backend_path={shim.path}").stderr
    assert run_script("backend_path=QnnCpu").returncode == 0


@pytest.mark.parametrize(
    ("cues", "kind", "operators"),
    [
        ({"faults": [{"call": "finalize", "do": "crash", "op": "Tanh", "at_least": 2}]}, "crash", ["Tanh", "Tanh"]),
        ({"swap": {"Sigmoid": "Tanh"}}, "wrong", ["Sigmoid"]),
    ],
)
def test_other_faults_come_down_too(tmp_path, cues, kind, operators):
    model = deep_model("a = Tanh(half) b = Sigmoid(a) next = Tanh(b)", blocks=2)
    shim = Shim(tmp_path, OUR_CPU, **cues)
    result = hexbridge("repro", saved(model), "--backend-path", shim.path, "--json").json
    assert (result["fault"]["kind"], result["reproduces"], unpacked(model)[1]) == (kind, True, operators)
    assert run_script(f"backend_path={shim.path}").returncode != 0


def test_a_refusal_comes_down_to_its_node():
    result = hexbridge("repro", saved(split_model()), "-b", "cpu", "--json").json
    assert (result["fault"]["kind"], unpacked(split_model())[1]) == ("refused", ["NonZero"])


def test_a_fault_that_noise_does_not_show_lets_no_weight_out(tmp_path):
    # The sum overflows only because the signs of the inputs and of the weights agree.
    signs = np.sign(noise(1, 2048))
    np.save("x.npy", signs * 10 + noise(1, 2048, seed=1))
    weights = signs.T * 10 + noise(2048, 8)
    model = parse("(float[1,2048] x) => (float[1,8] y) { y = MatMul(x, secret) }", secret=weights)
    outcome = hexbridge("repro", saved(model), "-b", "htp", "-i", "x.npy")
    assert outcome.code == 1
    assert "Noise does not reproduce" in outcome.out
    unpacked(model)
    assert not json.loads(Path("repro/repro.json").read_text())["reproduces"]


def test_a_sound_model_gives_no_archive():
    outcome = hexbridge("repro", saved(relu_model()), "-b", "cpu")
    assert (outcome.code, os.listdir()) == (1, ["model.onnx"])
    assert "no fault" in outcome.out


def anonymized(model, feed, folder):
    return anonymize(prepare_for_editing(load_model(saved(model)), feed, folder), 0, is_uniform=False)


def constants_of(proto):
    return [onnx.numpy_helper.to_array(tensor) for graph in graphs_of(proto.graph) for tensor in graph.initializer]


def documented_rows():
    """Each row of the operator table, as the manual shows it: the name, the first opset and the fixed inputs."""
    page = (Path(__file__).parents[3] / "docs" / "operators.md").read_text()
    rows = re.findall(r"^\| ([\w.]+) \| (\d+) \| ([\d, ]*) \|", page, re.MULTILINE)
    return [(name, int(opset), {int(place) for place in re.findall(r"\d+", fixed)}) for name, opset, fixed in rows]


@pytest.mark.parametrize("is_fed", [False, True])
def test_every_operator_keeps_only_the_constants_that_shape_it(is_fed, tmp_path):
    random = np.random.default_rng(0)
    draws = [lambda: random.normal(size=6).astype(np.float32), lambda: random.integers(1000, 9999, 1)]
    assert len(documented_rows()) > 200
    for (name, opset, fixed), draw in itertools.product(documented_rows(), draws):
        domain, _, op_type = name.rpartition(".")
        arrays = {f"secret{place}": draw() for place in range(16)}
        node = onnx.helper.make_node(op_type, list(arrays), ["secret_y"], "secret", "secret", domain, secret="secret")
        weights = [onnx.numpy_helper.from_array(array, key) for key, array in arrays.items() if not is_fed]
        graph = onnx.helper.make_graph([node], "secret", [], [onnx.ValueInfoProto(name="secret_y")], weights)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(domain, opset)])
        result = anonymize(ModelWithInputs(model, arrays if is_fed else {}, tmp_path), 0, is_uniform=False)
        new = result.case.feed.values() if is_fed else constants_of(result.case.proto)
        same = {place for place, pair in enumerate(zip(arrays.values(), new, strict=True)) if np.array_equal(*pair)}
        assert same == (set() if is_fed else fixed), name
        assert sum("the true values" in line for line in result.kept) == len(same)
        assert b"secret" not in result.case.proto.SerializeToString() + "".join(result.kept).encode()


def test_no_weight_or_input_of_a_real_node_is_kept(tmp_path):
    shaped = {name.rpartition(".")[2] for name, _, fixed in documented_rows() if fixed}
    for row in ROWS:
        case = row.case()
        result = anonymize(ModelWithInputs(case.model, case.feeds[0], tmp_path), 0, is_uniform=False)
        shared = result.case.proto.SerializeToString() + b"".join(a.tobytes() for a in result.case.feed.values())
        weights = [] if case.model.graph.node[0].op_type in shaped else constants_of(case.model)
        for array in *case.feeds[0].values(), *weights:
            assert len(np.unique(array)) < 4 or array.tobytes() not in shared, row.name


def test_a_quantized_model_keeps_neither_weights_nor_scales_and_still_runs(tmp_path):
    model = quantized_model(0.25)
    result = anonymized(model, {"x": noise(4, 16)}, tmp_path)
    pairs = zip(model.graph.initializer, result.case.proto.graph.initializer, strict=True)
    assert [old.name for old, new in pairs if old.raw_data == new.raw_data] == ["zero"]
    assert result.case.reference()


def test_a_name_that_is_a_shape_in_one_branch_is_still_a_weight_in_the_other(tmp_path):
    model = parse(
        """(int64[1] x, bool flag) => (int64[n] y) {
            y = If(flag) <
                then_branch = a () => (int64[n] p) <int64[3] k = {4001, 5002, 6003}> { p = Mul(x, k) },
                else_branch = b () => (int64[n] q) <int64[1] k = {7}> { q = Expand(x, k) }>
        }"""
    )
    weight, shape = constants_of(anonymized(model, {"x": np.array([1]), "flag": np.array(True)}, tmp_path).case.proto)
    assert shape == [7]
    assert not np.isin(weight, [4001, 5002, 6003]).any()


def test_data_in_attributes_is_replaced(tmp_path):
    model = parse(
        """(int64[1] x) => (float[n] y, string text) {
            y = ConstantOfShape<value = float[1] {0.123456}>(x)
            text = Constant<value_string = "secret">()
        }"""
    )
    shared = anonymized(model, {"x": np.array([4])}, tmp_path).case.proto.SerializeToString()
    assert b"secret" not in shared
    assert np.float32(0.123456).tobytes() not in shared
    model = parse('(string[1] x) => (bool[1] y) { y = RegexFullMatch<pattern = "secret">(x) }')
    with pytest.raises(RunError, match="pattern"):
        anonymized(model, {"x": np.array(["a"])}, tmp_path)


def test_no_path_or_name_from_an_option_is_in_the_archive(tmp_path, monkeypatch):
    folder = tmp_path / "secret project" / "secret libraries"
    folder.mkdir(parents=True)
    monkeypatch.setenv("ADSP_LIBRARY_PATH", f"{folder.parent};secret_relative/skels")
    Path("secret.json").write_text('{"op_name": {"secret": "cpu"}}')
    options = ["report_pth=secret.json", "secret=1", "op_affinity=secret.json", "keep_on_cpu=secret"]
    options += ["session.optimized_model_external_initializers_file_name=secret/weights.bin", "session.logid=secret"]
    options += [
        "ep.qnnexecutionprovider.json_qnn_graph_dir=secret",
        "max_cached_shapes=3",
        "session.use_env_allocators=0",
    ]
    library = Path(shutil.copy(OUR_CPU, folder)).relative_to(tmp_path)
    words = ["--backend-path", library, *(word for option in options for word in ("-O", option))]
    result = hexbridge("repro", saved(split_model(), "secret.onnx"), *words, "--json").json
    unpacked(split_model())
    assert result["reproduces"]
    assert result["options"].keys() >= {"backend_path", "max_cached_shapes", "session.use_env_allocators"}
    assert tmp_path.name not in Path("repro/doctor.json").read_text()


def test_shape_arithmetic_and_squares_survive_the_noise():
    model = parse(
        """(float[2,24] x) => (float[2,6,4] y) {
            size = Shape<end=1>(x)
            shape = Concat<axis=0>(size, rest)
            y = Reshape(x, shape)
        }""",
        rest=[6, 4],
    )
    shim = Shim(Path.cwd(), OUR_CPU, faults=[{"call": "execute", "do": "crash"}])
    assert hexbridge("repro", saved(model), "--backend-path", shim.path, "--no-optimise").code == 0
    square = parse("(float[4] x) => (float[4] y) { y = Pow(x, two) }", two=np.float32(2))
    assert constants_of(anonymized(square, {"x": noise(4)}, Path.cwd()).case.proto) == [2]


def test_bodies_and_constant_nodes_are_scrubbed(tmp_path):
    model = parse(
        """(float[4] secret_x, bool secret_flag) => (float[4] secret_y) {
            secret_y = If(secret_flag) <
                then_branch = secret_a () => (float[4] secret_p) {
                    secret_k = Constant<value_floats=[1.5, 2.5, 3.5, 4.5]>() secret_p = Mul(secret_x, secret_k) },
                else_branch = secret_b () => (float[4] secret_q) { secret_q = Cos(secret_x) }>
        }"""
    )
    result = anonymized(model, {"secret_x": noise(4), "secret_flag": np.array(True)}, tmp_path)
    assert b"secret" not in result.case.proto.SerializeToString()
    (weight,) = (onnx.numpy_helper.to_array(t) for g in graphs_of(result.case.proto.graph) for t in g.initializer)
    assert not np.isin(weight, [1.5, 2.5, 3.5, 4.5]).any()
    assert result.case.reference()


def test_weights_in_attributes_stop_the_archive(tmp_path):
    model = parse("(float[1,2] x) => (float[1,1] y) { y = ai.onnx.ml.LinearRegressor<coefficients=[1.0, 2.0]>(x) }")
    with pytest.raises(RunError, match="coefficients"):
        anonymized(model, {"x": noise(1, 2)}, tmp_path)


@pytest.mark.parametrize("is_uniform", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int64])
def test_noise_has_the_type_and_about_the_range(dtype, is_uniform):
    for seed in range(20):
        random = np.random.default_rng(seed)
        array = random.uniform(*sorted(random.uniform(0, 250, 2) + np.array([0, 5])), (30, 7)).astype(dtype)
        new = noise_like(array, random, is_uniform)
        assert (new.dtype, new.shape) == (array.dtype, array.shape)
        assert 0.9 * array.min() <= new.min() <= new.max() <= 1.1 * array.max()
        assert not np.array_equal(new, array) or array.min() == array.max()
