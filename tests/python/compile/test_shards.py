"""A model with more weights than `context_limit_mb` goes into several binaries."""

import json
from pathlib import Path

import onnx
import pytest
from command_line import hexbridge, saved
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph
from onnxruntime_ep_hexbridge._model.model_files import binary_names
from shim import Shim
from support import LINUX_ONLY, assert_close, corrupt, noise, open_session, parse, reference

pytestmark = pytest.mark.usefixtures("in_tmp_path")

MEGABYTE, MATRIX_BYTES = 1 << 20, 96 * 1024 * 2
LIMIT = {"context_limit_mb": 1}
PARTS = ["m_qnn.bin", "m_qnn_part2.bin", "m_qnn_part3.bin"]


def layers_model(count=5, rows=2, seed=0):
    """Each layer has 0.375 MB of weights in fp16, and is wide inside, where the limit alone would cut the third."""
    lines, weights = [], {}
    for i in range(count):
        weights[f"up{i}"] = noise(96, 1024, seed=seed + i, scale=0.1)
        weights[f"down{i}"] = noise(1024, 96, seed=seed + i, scale=0.02)
        lines.append(f"wide{i} = MatMul(x{i}, up{i}) bent{i} = Relu(wide{i}) thin{i} = MatMul(bent{i}, down{i})")
        lines.append(f"x{i + 1} = Add(x{i}, thin{i})")
    return parse(f"(float[{rows},96] x0) => (float[{rows},96] x{count}) {{ {' '.join(lines)} }}", **weights)


def assert_runs(session, model, rows=2):
    feed = {"x0": noise(rows, 96)}
    assert_close(session.run(None, feed), reference(model, feed), 1e-2)


def save(model, options=None, path="m.onnx", keys=None):
    keys = {"ep.context_enable": 1, "ep.context_file_path": path} | (keys or {})
    return open_session(model, "htp", LIMIT | {"verify": "off"} | (options or {}), keys=keys)


def binaries():
    return sorted(path.name for path in Path().glob("*.bin"))


def test_a_graph_is_cut_between_layers_and_each_part_is_cached(tmp_path):
    model, npu = layers_model(), Shim(tmp_path)
    options = npu.options | LIMIT | {"cache_dir": "cache", "verify": "strict"}
    assert_runs(open_session(model, None, options), model)
    assert [len(npu.calls(name)) for name in ("finalize", "load", "execute")] == [3, 3, 3]
    # Cuts at the limit itself would give two binaries of five matrices each.
    assert sorted(call["size"] // MATRIX_BYTES for call in npu.calls("load")) == [2, 4, 4]

    assert_runs(open_session(model, None, options), model)
    assert len(npu.calls("finalize")) == 3
    entries = sorted(Path("cache").glob("*.hbcache"))
    assert len(entries) == 3
    entries[0].unlink()
    assert_runs(open_session(model, None, options), model)
    assert len(npu.calls("finalize")) == 4


def test_a_model_within_the_limit_stays_whole():
    save(layers_model(2), {"report_path": "report.json"})
    assert binaries() == PARTS[:1]
    assert [len(graph["stages"]) for graph in json.loads(Path("report.json").read_text())["graphs"]] == [1]


def test_parts_take_turns_on_an_npu_that_holds_one(tmp_path):
    model, npu = layers_model(), Shim(tmp_path, chip={"soc_model": 57, "arch": 75}, room={"contexts": 1})
    assert_runs(open_session(model, None, npu.options | LIMIT | {"verify": "off"}), model)
    assert len(npu.calls("execute")) == 3


def test_a_node_that_the_compiler_refuses_leaves_the_cuts(tmp_path, capfd):
    model, npu = layers_model(), Shim(tmp_path, faults=[{"call": "finalize", "node": "bent4", "do": 6022}])
    assert_runs(open_session(model, None, npu.options | LIMIT | {"verify": "off"}, strict=False), model)
    assert "Our CPU backend runs 'bent4'" in capfd.readouterr().err
    assert max(call["size"] for call in npu.calls("load")) // MATRIX_BYTES <= 5


def test_shapes_that_pass_the_limit_together_are_spread():
    model = layers_model(1, "n")
    save(model, {"shapes": "n=1;n=2;n=3;n=4;n=5"})
    assert binaries() == PARTS
    session = open_session("m.onnx", "htp")
    for rows in range(1, 6):
        assert_runs(session, model, rows)


@LINUX_ONLY
def test_stages_that_share_weights_go_together():
    save(layers_model(4, "n"), {"shapes": "n=1;n=2", "share_weights": 1, "enable_htp_prepare_only": 1})
    assert binaries() == PARTS[:2]
    assert max(Path(name).stat().st_size for name in binaries()) < MEGABYTE


@pytest.mark.parametrize("embed", [False, True])
def test_a_context_model_has_the_parts_of_each_chip(embed):
    model = layers_model(3)
    assert_runs(save(model, {"soc_model": "60,57"}, keys={"ep.context_embed_mode": int(embed)}), model)
    names = [] if embed else [*PARTS[:2], "m_qnn_soc57.bin", "m_qnn_soc57_part2.bin"]
    assert binaries() == names == sorted(binary_names(onnx.load("m.onnx")))
    for chip in 60, 57:
        assert_runs(open_session("m.onnx", "htp", {"soc_model": chip}), model)


def test_a_part_that_is_damaged_missing_or_elsewhere_is_named():
    Path("inside").mkdir()
    save(layers_model(3), path="inside/m.onnx")
    part = Path("inside", PARTS[1])
    Path("outside.bin").write_bytes(part.read_bytes())
    part.write_bytes(corrupt(part.read_bytes(), 2))
    with pytest.raises(InvalidGraph, match=f"{PARTS[1]}.*checksum"):
        open_session("inside/m.onnx", "htp")
    part.unlink()
    with pytest.raises(InvalidGraph, match=PARTS[1]):
        open_session("inside/m.onnx", "htp")
    try:
        part.symlink_to("../outside.bin")
    except OSError:
        pytest.skip("this user may not make links")
    with pytest.raises(InvalidGraph, match=f"{PARTS[1]}.*stay inside the model's folder"):
        open_session("inside/m.onnx", "htp")


def test_a_part_replaces_neither_a_users_file_nor_another_models_part(capfd):
    Path(PARTS[1]).write_text("precious")
    model = layers_model(3)
    save(model)
    assert f"{PARTS[1]} exists and is another kind of file" in capfd.readouterr().err
    assert Path(PARTS[1]).read_text() == "precious"
    assert_runs(open_session("m.onnx", "htp"), model)

    Path("m.onnx").rename("kept.onnx")
    Path("m_qnn_2.bin").rename("aside")
    save(layers_model(3, seed=9))
    Path("aside").rename("m_qnn_2.bin")
    assert_runs(open_session("kept.onnx", "htp"), model)


def test_the_command_replaces_its_own_parts_and_no_other_file():
    command = ["compile", saved(layers_model(3)), "--soc", "60", "--option", "context_limit_mb=1", "-o", "m.onnx"]
    Path(PARTS[1]).write_text("precious")
    assert hexbridge(*command).code != 0
    assert Path(PARTS[1]).read_text() == "precious"
    Path(PARTS[1]).unlink()
    for _ in range(2):
        assert hexbridge(*command, "--force").code == 0
        assert binaries() == PARTS[:2]
    assert_runs(open_session("m.onnx", "htp"), layers_model(3))


def test_what_cannot_be_kept_within_the_limit_is_told(capfd):
    model = parse("(float[2,96] x0) => (float[2,8192] y) { y = MatMul(x0, w) }", w=noise(96, 8192))
    assert_runs(open_session(model, "htp", LIMIT), model)
    assert "a single node's cannot be divided" in capfd.readouterr().err
    open_session(layers_model(3), "htp", LIMIT | {"cache_dir": "cache", "cache_limit_mb": 1})
    assert "Raise cache_limit_mb" in capfd.readouterr().err
    save(layers_model(3), keys={"ep.share_ep_contexts": 1, "ep.stop_share_ep_contexts": 1})
    assert "go into the group's one binary" in capfd.readouterr().err
    assert binaries() == PARTS[:1]
