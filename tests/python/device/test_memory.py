"""The NPU's memory: making room when it is full, sharing scratch buffers, and getting a binary back."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from shim import Shim
from support import assert_close, chain_model, noise, open_session, parse, reference, relu_model

pytestmark = pytest.mark.usefixtures("in_tmp_path")

# Checking loads a binary once more when it is saved, and keeps the weights in a temporary file.
UNCHECKED = {"verify": "off"}
CHIP = {"soc_model": 57, "arch": 75}
DYNAMIC = parse("(float[n,8] x) => (float[n,8] y) { y = Tanh(x) }")
RESTART = [{"call": "execute", "do": 1007, "times": 1}]


def assert_runs(session, model, rows, columns=8):
    feed = {"x": noise(rows, columns)}
    assert_close(session.run(None, feed), reference(model, feed), 1e-2)


def save(model, name, options, embed=0):
    keys = {"ep.context_enable": 1, "ep.context_file_path": name, "ep.context_embed_mode": embed}
    open_session(model, None, options | {"enable_htp_prepare_only": 1}, keys=keys)


def test_a_full_npu_unloads_the_shape_that_ran_longest_ago(tmp_path, capfd):
    npu = Shim(tmp_path, chip=CHIP, room={"contexts": 2})
    session = open_session(DYNAMIC, None, npu.options | {"cache_dir": "cache"})
    for rows in 1, 2, 1, 3, 1, 2:
        assert_runs(session, DYNAMIC, rows)
    assert [len(npu.calls(name)) for name in ("finalize", "load", "unload", "execute")] == [3, 4, 2, 6]
    log = capfd.readouterr().err
    assert log.count("The NPU is full") == 1
    assert "damaged" not in log


def test_sessions_take_turns_from_several_threads(tmp_path):
    npu = Shim(tmp_path, chip=CHIP, signals=True, room={"contexts": 1})
    models = [relu_model(), chain_model(2), chain_model(3)]
    sessions = [open_session(model, None, npu.options) for model in models]
    sessions[0].set_ep_dynamic_options({"ep.dynamic.workload_type": "efficient"})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda turn: assert_runs(sessions[turn % 3], models[turn % 3], 2), range(30)))
    assert (len(npu.calls("execute")), len(npu.calls("finalize"))) == (30, 3)
    assert [[1, 0]] in [call["configs"] for call in npu.calls("load")]


def test_no_room_is_blamed_on_neither_the_cache_nor_the_context_model(tmp_path, capfd):
    npu = Shim(tmp_path, chip=CHIP, room={"contexts": 0})
    options = npu.options | {"cache_dir": "cache"}
    for _ in range(2):
        with pytest.raises(Fail, match=r"1002.*The NPU has no room for these [\d.]+ kB"):
            open_session(relu_model(), None, options)
    npu.cue(chip=CHIP)
    assert_runs(open_session(relu_model(), None, options), relu_model(), 2)
    assert len(npu.calls("finalize")) == 1
    assert "damaged" not in capfd.readouterr().err
    save(relu_model(), "ctx.onnx", npu.options)
    npu.cue(chip=CHIP, room={"contexts": 0})
    with pytest.raises(Fail, match=r"ctx_qnn\.bin.*no room") as failure:
        open_session("ctx.onnx", None, npu.options)
    assert "makes a new one" not in str(failure.value)


def test_graphs_that_do_not_fit_one_context_get_several(tmp_path, capfd):
    npu = Shim(tmp_path, chip=CHIP)
    options = npu.options | {"shapes": "n=1;n=2;n=3;n=4"}
    open_session(DYNAMIC, None, options)
    npu.cue(chip=CHIP, room={"bytes": npu.calls("load")[0]["size"] * 3 // 4})
    session = open_session(DYNAMIC, None, options)
    compiled = len(npu.calls("finalize"))
    for rows in 1, 2, 3, 4:
        assert_runs(session, DYNAMIC, rows)
    assert (len(npu.calls("execute")), len(npu.calls("finalize"))) == (4, compiled)
    assert "compiled into several" in capfd.readouterr().err


def test_compiling_on_a_device_takes_none_of_its_memory(tmp_path):
    npu = Shim(tmp_path, chip=CHIP)
    open_session(relu_model(), None, npu.options)
    assert [call["configs"] for call in npu.calls("context_create", "load")] == [[["custom", 7, 1, 0]], []]


def with_scratch_sizes(options, *sizes):
    """A context model with a binary for each size. Small graphs spill nothing, so the sizes are written in."""
    nodes = []
    for place, size in enumerate(sizes):
        save(
            parse(f"(float[2,8] t{place}) => (float[2,8] y) {{ y = Tanh(t{place}) }}"),
            f"{place}.onnx",
            options | UNCHECKED,
        )
        (node,) = onnx.load(f"{place}.onnx").graph.node
        node.name, node.input[0], node.output[0] = f"n{place}", f"t{place}", f"t{place + 1}"
        next(attribute for attribute in node.attribute if attribute.name == "max_size").i = size
        nodes.append(node)
    model = parse(f"(float[2,8] t0) => (float[2,8] t{len(sizes)}) {{ }}")
    model.graph.node.extend(nodes)
    model.graph.value_info.extend(onnx.helper.make_tensor_value_info(node.input[0], 1, [2, 8]) for node in nodes[1:])
    onnx.save(model, "ctx.onnx")
    return "ctx.onnx"


def test_the_binaries_of_a_model_share_a_scratch_buffer_and_sessions_do_not(tmp_path):
    npu = Shim(tmp_path, chip=CHIP)
    model = with_scratch_sizes(npu.options, 1 << 20, 2 << 20, 0)
    sessions = [open_session(model, None, npu.options | option) for option in ({}, {"enable_htp_spill_fill_buffer": 1})]
    for first, *others in npu.calls("load")[:3], npu.calls("load")[3:]:
        assert first["configs"] == [["custom", 2, 0, 2 << 20]]
        assert [call["configs"] for call in others] == [[["custom", 2, first["context"], 2 << 20]]] * 2
    # After a restart the group's first context is gone too, so nobody may register with it.
    npu.cue(chip=CHIP, faults=[{"call": "execute", "do": 1007, "times": 1}])
    sessions[0].run(None, {"t0": noise(2, 8)})
    assert npu.calls("load")[6]["configs"] == [["custom", 2, 0, 2 << 20]]
    open_session(model, "htp").run(None, {"t0": noise(2, 8)})


def test_sessions_that_share_contexts_may_share_the_buffer_too(tmp_path):
    npu = Shim(tmp_path, chip=CHIP)
    options, sessions = npu.options | {"enable_htp_spill_fill_buffer": 1}, []
    for folder, sizes in ("a", [1 << 20]), ("b", [0, 1 << 19]):
        (tmp_path / folder).mkdir()
        os.chdir(tmp_path / folder)
        model = with_scratch_sizes(npu.options | {"vtcm_mb": 2 * len(sizes)}, *sizes)
        sessions.append(open_session(model, None, options, keys={"ep.share_ep_contexts": 1}))
    first, *others = npu.calls("load")
    assert [call["configs"] for call in others] == [[["custom", 2, first["context"], 1 << 20]]] * 2


def large_model():
    """Its binary takes over 4 MB, below which one stays in memory."""
    return parse("(float[1,1536] x) => (float[1,1536] y) { y = MatMul(x, w) }", w=noise(1536, 1536, scale=0.02))


def temporary_files():
    """How many large files without a name this process holds."""
    links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
    return sum(link.stat().st_nlink == 0 and link.stat().st_size > 4 << 20 for link in links)


@pytest.mark.parametrize("source", ["binary", "embedded", "cache", "bytes"])
def test_a_binary_is_read_again_from_its_own_file(source, tmp_path):
    npu = Shim(tmp_path, chip=CHIP)
    if source != "cache":
        save(large_model(), "ctx.onnx", npu.options | UNCHECKED, embed=int(source != "binary"))
    model = {"cache": large_model, "bytes": Path("ctx.onnx").read_bytes}.get(source, lambda: "ctx.onnx")()
    before = temporary_files()
    session = open_session(model, None, npu.options | UNCHECKED | {"cache_dir": "cache"})
    assert temporary_files() - before == (source == "bytes")
    for file in [*tmp_path.glob("ctx*"), *tmp_path.glob("cache/*")]:
        file.unlink()
    npu.cue(chip=CHIP, faults=RESTART)
    assert_runs(session, large_model(), 1, 1536)
    assert len(npu.calls("load")) == 2


def test_a_binary_that_was_overwritten_is_never_loaded_again(tmp_path):
    npu = Shim(tmp_path, chip=CHIP, room={"contexts": 1})
    save(large_model(), "ctx.onnx", npu.options)
    session = open_session("ctx.onnx", None, npu.options)
    with open("ctx_qnn.bin", "r+b") as file:
        file.seek(1 << 20)
        file.write(b"other weights")
    with pytest.raises(Fail, match="no room"):
        open_session(relu_model(), None, npu.options)
    assert_runs(session, large_model(), 1, 1536)
    npu.cue(chip=CHIP, faults=RESTART)
    with pytest.raises(Fail, match=r"ctx_qnn\.bin has changed since it was loaded\. Create a new session"):
        session.run(None, {"x": noise(1, 1536)})
