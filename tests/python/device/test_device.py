"""What only a device shows, asserted on the calls that the shim records."""

import os

import onnxruntime as ort
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from shim import LIBRARIES, Shim
from support import cnn_model, noise, open_session, relu_model, run_python

FEED = {"x": noise(2, 8)}
BURST, BALANCED, POWER_SAVER = 0xA0, 0x70, 0x40


@pytest.fixture
def npu(tmp_path):
    return Shim(tmp_path, chip={"soc_model": 57, "arch": 75})


def run_with(session, **entries):
    run = ort.RunOptions()
    for key, value in entries.items():
        run.add_run_config_entry(f"qnn.{key}", value)
    session.run(None, FEED, run)


def history(shim):
    """Each vote's voltage corner, "run" for a run and "withdrawn" for the end of a vote."""
    words = {"execute": "run", "destroy_vote": "withdrawn"}
    calls = [call for call in shim.calls("set_vote", *words) if call["call"] in words or "core" in call]
    return [words.get(call["call"], call.get("core")) for call in calls]


def test_each_performance_mode_is_its_own_vote(npu):
    corners = {
        "burst": 0xA0,
        "sustained_high_performance": 0xA0,
        "high_performance": 0x80,
        "balanced": 0x70,
        "low_balanced": 0x60,
        "high_power_saver": 0x50,
        "power_saver": 0x40,
        "low_power_saver": 0x30,
        "extreme_power_saver": 0x10,
    }
    session = open_session(relu_model(), None, npu.options | {"htp_performance_mode": "default"})
    for mode in corners:
        session.set_ep_dynamic_options({"ep.dynamic.qnn_htp_performance_mode": mode})
    votes = npu.calls("set_vote")
    assert [(vote["core"], vote["bus"]) for vote in votes] == [(corner, corner) for corner in corners.values()]
    assert [vote.get("rpc_polling") for vote in votes[:3]] == [9999, 0, None]
    assert [vote["scaling"] for vote in votes] == [0] * 3 + [1] * 6


def test_a_run_overrides_the_session_in_either_spelling(npu):
    session = open_session(relu_model(), None, npu.options | {"htp_performance_mode": "Balanced"})
    run_with(session, perf_mode="burst")
    run_with(session, htp_perf_mode="burst", htp_perf_mode_post_run="power_saver")
    run_with(session)
    session.set_ep_dynamic_options({"ep.dynamic.qnn_htp_performance_mode": "default"})
    del session
    assert history(npu) == [BALANCED, BURST, "run", BALANCED, BURST, "run", POWER_SAVER, "run", BALANCED, "withdrawn"]


def test_a_vote_for_one_run_is_withdrawn(npu):
    session = open_session(relu_model(), None, npu.options)
    run_with(session, htp_perf_mode="burst")
    assert history(npu) == [BURST, "run", "withdrawn"]


def polling(shim):
    return [call["rpc_polling"] for call in shim.calls("set_vote") if "rpc_polling" in call]


def test_polling_ends_with_the_last_vote_that_wants_it(npu):
    run_with(open_session(relu_model(), None, npu.options), htp_perf_mode="burst")
    assert polling(npu) == [9999, 0]
    first, second = (open_session(relu_model(), None, npu.options | {"htp_performance_mode": "burst"}) for _ in "12")
    first.set_ep_dynamic_options({"ep.dynamic.qnn_htp_performance_mode": "balanced"})
    del first
    assert polling(npu)[2:] == [9999, 9999]
    del second
    assert polling(npu)[2:] == [9999, 9999, 0]


def test_a_chip_that_cannot_poll_still_bursts(tmp_path):
    shim = Shim(tmp_path, chip={"soc_model": 39, "arch": 68})
    open_session(relu_model(), None, shim.options | {"htp_performance_mode": "burst"})
    assert (history(shim), polling(shim)) == ([BURST, "withdrawn"], [])


def test_rpc_latency_is_asked_for_per_session_and_per_run(npu):
    run_with(open_session(relu_model(), None, npu.options | {"rpc_control_latency": 100}), rpc_control_latency="20")
    assert [vote["rpc_latency"] for vote in npu.calls("set_vote")] == [100, 20, 100]


def test_a_refused_vote_is_a_warning(npu, capfd):
    npu.cue(chip={"soc_model": 57, "arch": 75}, faults=[{"call": "set_vote", "do": 13002}])
    open_session(relu_model(), None, npu.options | {"htp_performance_mode": "burst"}).run(None, FEED)
    assert "performance mode burst has no effect" in capfd.readouterr().err


def test_priority_and_workload_type(npu):
    session = open_session(relu_model(), None, npu.options | {"qnn_context_priority": "HIGH"})
    for workload in "Efficient", "Default":
        session.set_ep_dynamic_options({"ep.dynamic.workload_type": workload})
    assert [call["configs"] for call in npu.calls("load", "context_set_config")] == [[[1, 200]], [[1, 0]], [[1, 200]]]


def test_every_priority_has_its_number(npu, capfd):
    numbers = {"low": 0, "normal_low": 50, "normal_high": 150, "high_plus": 300, "critical": 400, "critical_plus": 500}
    for name in numbers:
        open_session(relu_model(), None, npu.options | {"qnn_context_priority": name})
    assert [call["configs"] for call in npu.calls("load")] == [[[1, number]] for number in numbers.values()]
    assert capfd.readouterr().err == ""


def test_the_present_chip_and_the_chosen_device_are_used(npu):
    open_session(relu_model(), None, npu.options | {"device_id": 1, "htp_performance_mode": "burst"})
    assert {(call["soc_model"], call["device_id"]) for call in npu.calls("device_create")} == {(57, 1)}
    assert npu.calls("create_vote")[0]["device_id"] == 1
    with pytest.raises(InvalidArgument, match="but this chip is SM8650"):
        open_session(relu_model(), None, npu.options | {"soc_model": 60})


def test_compiler_settings_reach_the_backend(npu):
    options = {"vtcm_mb": 2, "htp_graph_finalization_optimization_mode": 1, "htp_num_cores": 1}
    open_session(cnn_model(), None, npu.options | options)
    configs = {config[1]: config[2] for config in npu.calls("graph_create")[0]["configs"]}
    level_one = 0x3F800000 << 32 | 3
    assert {option: configs[option] for option in (3, 8, 1)} == {3: 2, 8: 1, 1: level_one}


def test_extended_udma_is_asked_for_on_v81(tmp_path):
    shim = Shim(tmp_path, chip={"soc_model": 87, "arch": 81})
    open_session(relu_model(), None, shim.options | {"extended_udma": 1})
    assert [["custom", 11, 1, 0] in call["configs"] for call in shim.calls("context_create", "load")] == [True, True]


def test_the_limit_of_reused_io_is_given_at_load(npu):
    open_session(relu_model(), None, npu.options | {"htp_reused_io_limit_mb": 128})
    assert [call["configs"] for call in npu.calls("load")] == [[["custom", 17, 128, 0]]]


@pytest.mark.parametrize("is_group", [False, True])
@pytest.mark.parametrize(("place", "soc_model", "shares"), [("pc", 57, True), ("pc", 36, False), ("device", 57, False)])
def test_weights_are_shared_only_where_the_compiler_can(place, soc_model, shares, is_group, npu, tmp_path, capfd):
    shim = npu if place == "device" else Shim(tmp_path)
    keys = {"ep.context_enable": 1, "ep.context_file_path": tmp_path / "ctx.onnx"}
    keys |= {"ep.share_ep_contexts": 1, "ep.stop_share_ep_contexts": 1} if is_group else {}
    options = {"soc_model": soc_model, "enable_htp_prepare_only": 1, "share_weights": int(not is_group)}
    open_session(relu_model(), None, shim.options | options, keys=keys)
    assert any(["custom", 1, 1, 0] in call["configs"] for call in shim.calls("context_create")) == shares
    assert ("still has its own weights" in capfd.readouterr().err) != shares


def test_op_packages_are_registered_in_both_processes(npu):
    open_session(relu_model(), None, npu.options | {"op_packages": r"Foo:C:\ops\foo.dll:FooProvider:HTP"})
    registered = [(call["path"], call["symbol"], call["target"]) for call in npu.calls("register_op_package")]
    assert registered == [(r"C:\ops\foo.dll", "FooProvider", "HTP")] * 2


def test_tensors_in_shared_memory_are_registered_once(tmp_path):
    npu = Shim(tmp_path, chip={"soc_model": 57, "arch": 75}, signals=True)
    done = run_python(
        f"""
        import numpy as np, onnxruntime as ort, onnxruntime_ep_hexbridge, support
        onnxruntime_ep_hexbridge.register()
        (device,) = [device for device in ort.get_ep_devices() if device.ep_name == support.EP]
        memory = device.memory_info(ort.OrtDeviceMemoryType.HOST_ACCESSIBLE)
        options = {npu.options | {"enable_htp_shared_memory_allocator": 1}!r}
        session = support.open_session(support.relu_model(), None, options)
        x, y = (ort.OrtValue.ortvalue_from_shape_and_type([2, 8], np.float32, memory_info=memory) for _ in range(2))
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, [2, 8], x.data_ptr())
        binding.bind_output("y", "cpu", 0, np.float32, [2, 8], y.data_ptr())
        for value in 1, -1:
            x.numpy()[:] = value
            session.run_with_iobinding(binding)
            print(memory.name, y.numpy().round().sum())
        del binding, session
        """,
        env=os.environ | {"LD_LIBRARY_PATH": str(LIBRARIES / "fastrpc")},
    )
    assert done.stdout == "QnnHtpShared 16.0\nQnnHtpShared 0.0\n", done.stderr
    assert [call["registered"] for call in npu.calls("execute")] == [2, 2]
    assert len(npu.calls("memory_register")) == len(npu.calls("memory_deregister")) == 2


@pytest.mark.parametrize(
    "options", [{"backend_type": "htp", "qnn_saver_path": "QnnSaver.dll"}, {"backend_type": "saver"}]
)
def test_saver_records_the_calls(options, tmp_path):
    done = run_python(
        f"""
        import onnxruntime_ep_hexbridge, support
        onnxruntime_ep_hexbridge.register()
        support.open_session(support.cnn_model(), None, {options!r}).run(None, {{"x": support.noise(1, 3, 8, 8)}})
        """,
        cwd=tmp_path,
    )
    assert "outputs of runs are not real" in done.stderr
    assert done.returncode == 0, done.stderr
    assert "Conv2d" in (tmp_path / "saver_output/saver_output.c").read_text()
