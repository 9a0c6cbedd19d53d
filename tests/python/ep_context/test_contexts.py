"""EPContext models of our own: writing, loading, and refusing what is damaged."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import sized_graphs
from command_line import as_hub_snapshot
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph
from saved_models import lstm_and_causal_attention
from shim import Shim
from support import (
    EP,
    LINUX_ONLY,
    assert_close,
    chain_model,
    cnn_model,
    corrupt,
    masked_feed,
    masked_model,
    noise,
    open_session,
    parse,
    reference,
    relu_model,
)

STORED = Path(__file__).parents[2] / "formats"
FEED = {"x": noise(1, 3, 8, 8)}
BOTH = pytest.mark.parametrize("backend", ["cpu", "htp"])


def save(path, model, backend="htp", options=None, *, embed=False, keys=None, strict=True):
    keys = {"ep.context_enable": 1, "ep.context_file_path": path, "ep.context_embed_mode": int(embed), **(keys or {})}
    return open_session(model, backend, options, keys=keys, strict=strict)


def assert_runs(session, model, *feeds):
    for feed in feeds or [FEED]:
        assert_close(session.run(None, feed), reference(model, feed), 1e-2)


def set_attribute(path, name, value):
    model = onnx.load(path)
    (attribute,) = [attribute for attribute in model.graph.node[0].attribute if attribute.name == name]
    attribute.s = value(attribute.s) if callable(value) else value.encode()
    onnx.save(model, path)


@BOTH
@pytest.mark.parametrize("embed", [False, True])
def test_a_context_model_is_written_and_loads(backend, embed, tmp_path):
    path = tmp_path / "v1..2 модель.onnx"
    assert_runs(
        save(path, cnn_model(), backend, embed=embed, keys={"ep.context_node_name_prefix": "part1_"}), cnn_model()
    )
    assert sorted(file.name for file in tmp_path.iterdir()) == [path.name, *([] if embed else ["v1..2 модель_qnn.bin"])]
    (node,) = onnx.load(path).graph.node
    assert onnx.helper.get_node_attr_value(node, "partition_name").startswith(b"part1_")
    assert_runs(open_session(path, backend), cnn_model())
    assert_runs(open_session(path, None), cnn_model())
    assert_runs(
        open_session(path.read_bytes(), backend, keys={} if embed else {"ep.context_file_path": path}), cnn_model()
    )


@BOTH
def test_a_function_that_is_inlined_late_does_not_spoil_the_context_model(backend, tmp_path):
    model = parse("(float[1,3,8,8] x) => (float[1,3,8,8] y) { a = Neg(x)  b = HardSwish(a)  y = Abs(b) }")
    save(tmp_path / "ctx.onnx", model, backend, {"keep_on_cpu": "HardSwish"}, strict=False)
    kinds = [node.op_type for node in onnx.load(tmp_path / "ctx.onnx").graph.node]
    assert sorted(kinds) == ["EPContext", "EPContext", "HardSigmoid", "Mul"]
    assert_runs(open_session(tmp_path / "ctx.onnx", backend, strict=False), model)


@pytest.mark.parametrize("last", ["Neg(b)", "Mul(b, w)"])
def test_an_initializer_that_only_a_body_left_to_onnx_runtime_reads_is_named(last, tmp_path):
    model = parse(
        f"""(float[3] x, bool c) => (float[3] y) {{
            a = Abs(x)
            b = If(c) <then_branch = t () => (float[3] p) {{ p = Add(a, w) }},
                       else_branch = e () => (float[3] q) {{ q = Sub(a, w) }}>
            y = {last}
        }}""",
        w=noise(3),
    )
    path, options = tmp_path / "ctx.onnx", {"keep_on_cpu": "If,Mul"}
    if last == "Neg(b)":
        with pytest.raises(Fail, match="outer initializer 'w'"):
            save(path, model, "cpu", options, strict=False)
    else:
        save(path, model, "cpu", options, strict=False)
        assert_runs(open_session(path, "cpu", options, strict=False), model, {"x": noise(3), "c": np.array(True)})


def test_default_names_follow_the_model(tmp_path):
    onnx.save(cnn_model(), tmp_path / "net.onnx")
    open_session(tmp_path / "net.onnx", "htp", keys={"ep.context_enable": 1})
    assert sorted(file.name for file in tmp_path.iterdir()) == ["net.onnx", "net_ctx.onnx", "net_qnn.bin"]
    with pytest.raises(InvalidGraph, match=r"set ep\.context_file_path"):
        open_session((tmp_path / "net_ctx.onnx").read_bytes(), "htp")


def test_a_second_save_spoils_nothing(tmp_path):
    save(tmp_path / "ctx.onnx", cnn_model(), "cpu")
    with pytest.raises(Exception, match="exists already"):
        save(tmp_path / "ctx.onnx", relu_model(), "cpu")
    assert_runs(open_session(tmp_path / "ctx.onnx", "cpu"), cnn_model())


def compile_to(path, model, backend="cpu", keys=None):
    """Unlike a session, ModelCompiler replaces a context model that exists."""
    settings = ort.SessionOptions()
    settings.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == EP], {"backend_type": backend})
    for key, value in (keys or {}).items():
        settings.add_session_config_entry(key, str(value))
    ort.ModelCompiler(settings, model.SerializeToString()).compile_to_file(str(path))


def save_group(folder, models):
    for name, model in zip("ab", models, strict=True):
        keys = {"ep.share_ep_contexts": 1, "ep.stop_share_ep_contexts": int(name == "b")}
        compile_to(folder / f"{name}.onnx", model, keys=keys)


@BOTH
def test_compiling_again_to_the_same_path_keeps_the_names(backend, tmp_path):
    path = tmp_path / "ctx.onnx"
    save(path, relu_model(), backend)
    path.unlink()
    save(path, chain_model(), "cpu")
    compile_to(path, cnn_model(), backend)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["ctx.onnx", "ctx_qnn.bin"]
    assert_runs(open_session(path, backend), cnn_model())


@pytest.mark.parametrize("name", ["kept.onnx", "ctx.onnx.bak"])
def test_a_new_context_model_spares_the_binaries_of_an_older_one(name, tmp_path, capfd):
    path = tmp_path / "ctx.onnx"
    save(path, cnn_model(), options={"soc_model": "60,57"})
    path.rename(tmp_path / name)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    save(path, relu_model(), options={"soc_model": "60,57"})
    assert f"belongs to {name}, so the new context model's binary is ctx_qnn_2.bin" in capfd.readouterr().err
    assert {file: file.read_bytes() for file in before} == before
    assert_runs(open_session(path, "htp", {"soc_model": 57}), relu_model(), {"x": noise(2, 8)})


@LINUX_ONLY
def test_a_binary_replaces_no_other_kind_of_file(tmp_path):
    (tmp_path / "ctx_qnn.bin").write_text("mine")
    (tmp_path / "ctx_qnn_2.bin").symlink_to("absent")
    save(tmp_path / "ctx.onnx", cnn_model(), "cpu")
    assert (tmp_path / "ctx_qnn.bin").read_text() == "mine"
    assert (tmp_path / "ctx_qnn_2.bin").is_symlink()
    assert_runs(open_session(tmp_path / "ctx.onnx", "cpu"), cnn_model())


def test_a_group_is_compiled_again_and_spares_an_older_one(tmp_path):
    save_group(tmp_path, [relu_model(), chain_model()])
    save_group(tmp_path, [relu_model(), cnn_model()])
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.onnx", "a_qnn.bin", "a_qnn.bin.checksum", "b.onnx"]
    for name in "ab":
        (tmp_path / f"{name}.onnx").rename(tmp_path / f"kept_{name}.onnx")
    save_group(tmp_path, [cnn_model(), relu_model()])
    for name in "kept_b", "a":
        assert_runs(open_session(tmp_path / f"{name}.onnx", "cpu"), cnn_model())


@pytest.mark.parametrize("is_shared", [False, True])
@LINUX_ONLY
def test_a_context_model_loads_from_a_hub_snapshot(is_shared, tmp_path, capfd):
    (tmp_path / "made").mkdir()
    save_group(tmp_path / "made", [relu_model(), cnn_model()])
    snapshot = as_hub_snapshot(tmp_path / "made", is_shared)
    assert_runs(open_session(snapshot / "b.onnx", "cpu"), cnn_model())
    assert "cannot be verified" not in capfd.readouterr().err

    # Neither a name nor a link may lead anywhere else.
    blob = (snapshot / "a_qnn.bin").readlink()
    set_attribute(snapshot / "a.onnx", "ep_cache_context", str(blob))
    with pytest.raises(InvalidGraph, match="stay inside the model's folder"):
        open_session(snapshot / "a.onnx", "cpu")
    (snapshot / blob).resolve().rename(tmp_path / "private.bin")
    (snapshot / blob).unlink(missing_ok=True)
    (snapshot / blob).symlink_to(tmp_path / "private.bin")
    with pytest.raises(InvalidGraph, match="stay inside the model's folder"):
        open_session(snapshot / "b.onnx", "cpu")


def test_model_compiler_works(tmp_path):
    settings = ort.SessionOptions()
    settings.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == EP], {"backend_type": "htp"})
    source = cnn_model().SerializeToString()
    ort.ModelCompiler(settings, source).compile_to_file(str(tmp_path / "out.onnx"))
    assert_runs(open_session(tmp_path / "out.onnx", "htp"), cnn_model())
    compiled = ort.ModelCompiler(settings, source, embed_compiled_data_into_model=True).compile_to_bytes()
    assert_runs(open_session(compiled, "htp"), cnn_model())


def test_prepare_only_saves_and_does_not_run(tmp_path):
    with pytest.raises(Fail, match="enable_htp_prepare_only"):
        save(tmp_path / "ctx.onnx", cnn_model(), options={"enable_htp_prepare_only": 1}).run(None, FEED)
    assert_runs(open_session(tmp_path / "ctx.onnx", "htp"), cnn_model())
    assert_runs(open_session(cnn_model(), "htp", {"enable_htp_prepare_and_load": 1}), cnn_model())


@BOTH
def test_several_partitions_share_one_binary(backend, tmp_path):
    save(tmp_path / "ctx.onnx", cnn_model(), backend, {"keep_on_cpu": "pool"}, strict=False)
    assert [node.op_type for node in onnx.load(tmp_path / "ctx.onnx").graph.node] == [
        "EPContext",
        "MaxPool",
        "EPContext",
    ]
    assert len(list(tmp_path.glob("*.bin"))) == 1
    assert_runs(open_session(tmp_path / "ctx.onnx", backend, strict=False), cnn_model())


def test_a_node_that_was_refused_late_is_saved_for_the_cpu(tmp_path):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "node": "step2", "do": 1002}])
    save(tmp_path / "ctx.onnx", chain_model(), None, shim.options, strict=False)
    assert_runs(open_session(tmp_path / "ctx.onnx", "htp", strict=False), chain_model(), {"x": noise(2, 8)})
    with pytest.raises(InvalidGraph, match="CPU fallback is disabled"):
        open_session(tmp_path / "ctx.onnx", "htp")


@BOTH
def test_declared_shapes_are_saved_and_others_refused(backend, tmp_path):
    save(tmp_path / "ctx.onnx", cnn_model("n"), backend, {"shapes": "x=1x3x8x8; n=3"})
    session = open_session(tmp_path / "ctx.onnx", backend)
    assert_runs(session, cnn_model("n"), FEED, {"x": noise(3, 3, 8, 8)})
    with pytest.raises(InvalidArgument, match=r"not compiled for x=2x3x8x8. It has \[x=1x3x8x8\], \[x=3x3x8x8\]"):
        session.run(None, {"x": noise(2, 3, 8, 8)})


@BOTH
def test_buckets_are_saved(backend, tmp_path):
    save(tmp_path / "ctx.onnx", masked_model(), backend, {"shape_buckets": "length:4,8"})
    session = open_session(tmp_path / "ctx.onnx", backend)
    assert_runs(session, masked_model(), *map(masked_feed, [1, 4, 7]))
    with pytest.raises(InvalidArgument, match=r"not compiled for .*1x9.*1x4.*1x8"):
        session.run(None, masked_feed(9))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "(float[n] x) => (float[n] y) { y = Relu(x) }",
            {},
            "No context model can be written: the shape of x is dynamic",
        ),
        ("(float[2] x) => (int64[1,n] y) { y = NonZero(x) }", {}, "No context model can be written.*takes no node"),
    ],
)
def test_when_no_context_can_be_written_the_reason_is_given(text, options, message, tmp_path):
    with pytest.raises((Fail, InvalidArgument), match=message):
        save(tmp_path / "ctx.onnx", parse(text), options=options, strict=False)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("embed", [False, True])
def test_the_binary_for_the_chip_is_picked(embed, tmp_path):
    save(tmp_path / "ctx.onnx", cnn_model(), options={"soc_model": "X Elite, SM8650"}, embed=embed)
    if not embed:
        (tmp_path / "ctx_qnn.bin").write_bytes(b"not read on a v75")
    assert_runs(
        open_session(tmp_path / "ctx.onnx", None, Shim(tmp_path, chip={"soc_model": 57, "arch": 75}).options),
        cnn_model(),
    )
    with pytest.raises(InvalidGraph, match="made for v73, v75, and this chip is v69"):
        open_session(tmp_path / "ctx.onnx", "htp", {"htp_arch": 69})


def test_a_later_chip_tries_the_latest_binary_with_a_warning(tmp_path, capfd):
    x2 = Shim(tmp_path, chip={"soc_model": 88, "arch": 81})
    save(tmp_path / "ctx.onnx", cnn_model(), options={"soc_model": "v69, v75, v73, v85"})
    assert_runs(open_session(tmp_path / "ctx.onnx", None, x2.options), cnn_model())
    assert "made for v75, and this chip is v81. It is tried" in capfd.readouterr().err
    assert [call["size"] for call in x2.calls("load")] == [(tmp_path / "ctx_qnn_soc57.bin").stat().st_size]
    save(tmp_path / "old.onnx", cnn_model(), options={"htp_arch": 69})
    with pytest.raises(InvalidGraph, match="made for v69, and this chip is v81"):
        open_session(tmp_path / "old.onnx", None, x2.options)


def test_a_binary_for_another_sdk_or_backend_is_refused(tmp_path):
    save(tmp_path / "ctx.onnx", cnn_model(), None, Shim(tmp_path, build_id="v2.99.0").options)
    with pytest.raises(InvalidGraph, match=r"ctx_qnn\.bin.*made by a newer SDK, v2\.99\.0"):
        open_session(tmp_path / "ctx.onnx", "htp")
    with pytest.raises(InvalidGraph, match=r"made for the NPU .*this session has the CPU backend"):
        open_session(tmp_path / "ctx.onnx", "cpu")


@pytest.mark.parametrize(
    "name",
    [
        "../ctx_qnn.bin",
        "absolute",
        *(pytest.param(link, marks=LINUX_ONLY) for link in ("link.bin", "linked/ctx_qnn.bin")),
    ],
)
def test_a_binary_outside_the_folder_is_refused(name, tmp_path):
    save(tmp_path / "ctx.onnx", relu_model(), "cpu")
    inner = tmp_path / "inner"
    inner.mkdir()
    if name.startswith("link"):
        (inner / "link.bin").symlink_to(tmp_path / "ctx_qnn.bin")
        (inner / "linked").symlink_to(tmp_path)
    moved = shutil.move(tmp_path / "ctx.onnx", inner)
    set_attribute(moved, "ep_cache_context", str(tmp_path / "ctx_qnn.bin") if name == "absolute" else name)
    with pytest.raises(InvalidGraph, match="stay inside the model's folder"):
        open_session(moved, "cpu")


@pytest.mark.parametrize("backend", ["cpu", pytest.param("htp", marks=LINUX_ONLY)])  # HTP shares only there
def test_models_share_their_weights(backend, tmp_path):
    weights = noise(256, 512, scale=0.1)
    models = [parse(f"(float[{n},256] x) => (float[{n},512] y) {{ y = MatMul(x, w) }}", w=weights) for n in (2, 4)]
    feeds = [{"x": noise(n, 256)} for n in (2, 4)]
    save(tmp_path / "alone.onnx", models[0], backend)
    for name, model, feed in zip("ab", models, feeds, strict=True):
        keys = {"ep.share_ep_contexts": 1, "ep.stop_share_ep_contexts": int(name == "b")}
        assert_runs(save(tmp_path / f"{name}.onnx", model, backend, keys=keys), model, feed)
    assert not (tmp_path / "b_qnn.bin").exists()
    assert (tmp_path / "a_qnn.bin").stat().st_size < 1.25 * (tmp_path / "alone_qnn.bin").stat().st_size
    # The x86 library cannot load a binary with shared weights.
    if backend == "cpu":
        for name, model, feed in zip("ab", models, feeds, strict=True):
            assert_runs(open_session(tmp_path / f"{name}.onnx", "cpu", keys={"ep.share_ep_contexts": 1}), model, feed)
    (tmp_path / "a_qnn.bin").write_bytes((tmp_path / "alone_qnn.bin").read_bytes())
    with pytest.raises(InvalidGraph, match="checksum"):
        open_session(tmp_path / "b.onnx", backend)


@BOTH
@pytest.mark.parametrize("part", ["file", "ep_cache_context", "notes"])
def test_every_corruption_is_refused(backend, part, tmp_path):
    path = tmp_path / "ctx.onnx"
    save(path, cnn_model(), backend, embed=part != "file")
    victim = tmp_path / "ctx_qnn.bin" if part == "file" else path
    original = victim.read_bytes()
    for seed in range(40):
        victim.write_bytes(corrupt(original, seed) if part == "file" else original)
        if part != "file":
            set_attribute(path, part, lambda data, seed=seed: corrupt(data, seed))
        with pytest.raises(InvalidGraph, match=rf"Cannot load .*{victim.name}.*(checksum|cut short|damaged)"):
            open_session(path, backend)


def positions_model():
    """v2_htp.onnx is this, with shape_buckets=length:8,16."""
    return parse(
        """(float[length,8] x, int64[length,1] at) => (float[1,8] y) {
            real = Cast<to=1>(at) angles = Mul(real, f) waves = Sin(angles)
            projected = MatMul(x, w) sum = Add(projected, waves) y = ReduceMean(sum, first) }""",
        f=np.linspace(0.1, 1, 8, dtype=np.float32),
        w=noise(8, 8),
        first=[0],
    )


@pytest.mark.parametrize("name", ["cpu", "htp"])
def test_files_of_format_version_1_load(name):
    assert_runs(open_session(STORED / f"v1_{name}.onnx", name), masked_model(), masked_feed(3), masked_feed(8))


def test_a_file_of_format_version_2_keeps_its_capacities_host_parts_and_guards():
    session = open_session(STORED / "v2_htp.onnx", "htp")
    for length in 3, 8, 11:
        assert_runs(session, positions_model(), {"x": noise(length, 8), "at": np.arange(5000, 5000 + length)[:, None]})
    with pytest.raises(InvalidArgument, match="the input 'x' holds nan"):
        session.run(None, {"x": noise(3, 8) * np.nan, "at": np.zeros((3, 1), np.int64)})


# v2_cpu.onnx is the chain of these blocks, with shape_buckets=batch:2;height:16;width:16. A context model makes its
# masks and indices anew for each size, so a change of an importer or of a rule for padding could make it refuse them.
STORED_BLOCKS = ["conv", "max_pool_same", "instance_norm", "attention", "pad_reflect", "bilinear", "gru", "excite"]


def test_a_file_of_format_version_2_pads_as_it_did():
    session = open_session(STORED / "v2_cpu.onnx", "cpu")
    assert_runs(session, sized_graphs.chain(STORED_BLOCKS), sized_graphs.feed(1, 9, 13), sized_graphs.feed(2, 16, 10))


def test_a_stored_loop_and_a_stored_causal_attention_load():
    assert_runs(open_session(STORED / "v1_cpu_loop.onnx", "cpu"), *lstm_and_causal_attention())
