"""With verify=on the answer is right, or the run fails and says why."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
import pytest
from checked import Checked, run_checked
from command_line import deep_model
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from shim import Shim
from support import assert_close, cnn_model, noise, open_session, parse, profile_rows, reference


def energy_model():
    """Between two layers, a square that overflows for loud inputs and underflows for quiet ones."""
    return parse(
        """(float[32,64] x) => (float[32,64] y) {
            first = MatMul(x, v) square = Mul(first, first) floor = Add(square, tiny) level = Log(floor)
            mean = ReduceMean(level, last) y = MatMul(mean, w) }""",
        v=np.abs(noise(64, 64, scale=0.05)),
        tiny=np.float32(1e-12),
        last=[1],
        w=noise(1, 64),
    )


def sound(level, seed=0):
    return {"x": (np.abs(noise(32, 64, seed=seed)) + 0.5) * np.float32(level)}


def compiles_in(profile):
    return sum("finalize" in row["Event Identifier"].lower() for row in profile_rows(profile))


def test_a_healthy_model_gets_the_npus_own_answer(tmp_path):
    feed = {"x": noise(1, 3, 8, 8)}
    checked = Checked(cnn_model(), tmp_path)
    own = open_session(cnn_model(), "htp", {"verify": "off"}).run(None, feed)
    for _ in range(12):
        np.testing.assert_array_equal(checked.run(feed)[0], own[0])
    assert (checked.close().share, checked.report["host_parts"], checked.report["warnings"]) == (1, [], [])


def test_zeros_then_quiet_then_loud(tmp_path):
    feeds = [sound(level, seed) for level in (0, 1e-5, 1, 2000) for seed in range(3)]
    with pytest.raises(AssertionError):
        run_checked(energy_model(), tmp_path, feeds[-1], verify="off")
    checked = run_checked(energy_model(), tmp_path, *feeds)
    on_host = {name for part in checked.mends for name in part["nodes"]}
    assert "square" in on_host
    assert "y" not in on_host
    assert len(checked.report["warnings"]) == len(checked.mends)


def test_an_overflow_moves_only_the_nodes_that_hold_it(tmp_path, capfd):
    middle = "big = Mul(half, k) square = Mul(big, big) next = Div(square, m)"
    model = deep_model(middle, blocks=8, k=np.float32(300), m=np.float32(60000))
    checked = run_checked(model, tmp_path, *({"secret_input": noise(1, 16, seed=n)} for n in range(20)))
    assert checked.nodes("overflow") == {"square", "next"}
    assert 0.9 < checked.share < 1
    (warning,) = [line for line in capfd.readouterr().err.splitlines() if "overflows" in line]
    assert "'square', 'next'" in warning


def test_strict_fails_with_the_same_diagnosis_and_stays_usable():
    session = open_session(energy_model(), "htp", {"verify": "strict"})
    for _ in range(2):
        assert_close(session.run(None, sound(1)), reference(energy_model(), sound(1)), 1e-2)
        with pytest.raises(Fail, match=r"verify=strict.*'square'.*overflows fp16"):
            session.run(None, sound(2000))


def test_a_probe_catches_an_overflow_among_inputs_of_the_compared_size(tmp_path):
    """The first input's terms cancel, and the second's, which are as large, add up. A Tanh hides the overflow."""
    model = parse(
        """(float[4,2048] x) => (float[4,1] y) { sum = ReduceSum(x, last) small = Div(sum, n) y = Tanh(small) }""",
        last=[1],
        n=np.float32(4e5),
    )
    alternating = np.tile(np.float32([200, -190]), (4, 1024))
    aligned = np.abs(alternating)
    aligned[:, 0] = -200
    checked = run_checked(model, tmp_path, {"x": alternating}, {"x": aligned}, {"x": aligned})
    assert "sum" in checked.nodes("overflow")


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e9])
def test_one_bad_input_is_answered_by_the_cpu_and_costs_later_runs_nothing(tmp_path, bad):
    model = parse("(float[4,16] x) => (float[4,16] y) { a = MatMul(x, w) y = MatMul(a, w) }", w=noise(16, 16))
    good, spoilt = {"x": noise(4, 16)}, {"x": noise(4, 16)}
    spoilt["x"][1, 2] = bad
    checked = run_checked(model, tmp_path, good, spoilt, good, spoilt, good)
    assert checked.share == pytest.approx(3 / 5)
    (warning,) = checked.report["warnings"]
    assert "the input 'x'" in warning


def test_a_logarithm_of_zero_is_caught_on_any_run(tmp_path):
    model = parse("(float[64] x, float[64] z) => (float[64] y) { gap = Sub(x, z) y = Log(gap) }")
    x, z = np.linspace(2.05, 4, 64, dtype=np.float32), np.full(64, 2, np.float32)
    checked = run_checked(model, tmp_path, {"x": x, "z": z}, {"x": np.where(x < 2.1, 2, x), "z": z})
    assert checked.nodes("not_finite") == {"y"}


@pytest.mark.parametrize("indices", ["same = Identity(i)", "same = Add(i, one)"])
@pytest.mark.parametrize("verify", ["on", "strict"])
def test_an_index_out_of_range_is_an_error_on_any_run(indices, verify):
    model = parse(
        f"(int64[3] i) => (float[3,8] y) {{ {indices} y = Gather(table, same) }}", one=np.int64(1), table=noise(10, 8)
    )
    session = open_session(model, "htp", {"verify": verify})
    session.run(None, {"i": np.array([0, 8, 3])})
    with pytest.raises(InvalidArgument, match=r"node 'y'.*range"):
        session.run(None, {"i": np.array([0, 10, 3])})


def test_integers_beyond_32_bits_are_right(tmp_path):
    model = parse("(int64[2] a) => (int64[2] y) { y = Mul(a, a) }")
    run_checked(model, tmp_path, *({"a": np.array([3, n])} for n in (5, 1 << 20, 1 << 31)))


def test_float64_is_exact_where_no_node_may_be_left_to_the_runtime(tmp_path):
    model = parse(
        """(double[4,16] x) => (float[4,16] y) {
            near = Sub(x, far) single = Cast<to=1>(near) y = MatMul(single, w) }""",
        far=np.float64(1e12),
        w=noise(16, 16),
    )
    checked = run_checked(model, tmp_path, {"x": noise(4, 16).astype(np.float64) + 1e12})
    assert (checked.nodes("float64"), checked.share) == ({"near", "single"}, 1)


def test_a_mask_is_no_overflow(tmp_path):
    model = parse("(float[8,8] x, float[8,8] mask) => (float[8,8] y) { sum = Add(x, mask) y = Softmax(sum) }")
    masks = [np.triu(np.full((8, 8), lowest, np.float32), 1) for lowest in (-np.inf, -3.4e38, -1e9)]
    checked = run_checked(model, tmp_path, *({"x": noise(8, 8), "mask": mask} for mask in masks))
    assert (checked.share, checked.mends) == (1, [])


def test_a_tie_may_fall_either_way(tmp_path):
    model = parse("(float[2,4] x) => (int64[2,1] y) { y = ArgMax<axis=1>(x) }")
    checked = Checked(model, tmp_path)
    checked.session.run(None, {"x": np.float32([[0, 1.30001, 1.30002, 0], [3, 2, 1, 0]])})
    assert (checked.close().share, checked.mends) == (1, [])


def test_outputs_may_be_bound_to_their_inputs(tmp_path):
    model, checked = energy_model(), Checked(energy_model(), tmp_path)
    for level in 1, 1, 2000, 2000, 1:
        feed = sound(level)
        value, binding = ort.OrtValue.ortvalue_from_numpy(feed["x"].copy()), checked.session.io_binding()
        binding.bind_ortvalue_input("x", value)
        binding.bind_ortvalue_output("y", value)
        checked.session.run_with_iobinding(binding)
        assert_close([value.numpy()], reference(model, feed), 1e-2)


def test_several_threads_get_right_answers_while_one_mends(tmp_path):
    checked = Checked(energy_model(), tmp_path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(checked.run, [sound((1, 2000, 1, 30)[n % 4], n) for n in range(40)]))
    assert checked.close().nodes("overflow") >= {"square"}
    assert checked.share > 0.5


def test_a_wrong_operator_among_200_nodes_is_found(tmp_path):
    model, shim = deep_model("next = Tanh(half)"), Shim(tmp_path, swap={"Tanh": "Sigmoid"})
    feeds = [{"secret_input": noise(1, 16, seed=n)} for n in range(20)]
    checked = run_checked(model, tmp_path, *feeds, **shim.options)
    assert len(model.graph.node) >= 200
    assert checked.nodes("wrong_result") == {"next"}
    assert checked.share > 0.9


def test_a_fault_that_comes_late_is_found_by_the_sample(tmp_path):
    """Nothing about the later inputs' range is new, and they are wrong only in one corner of the values."""
    model = parse("(float[4] x, float[4] z) => (float[4] y) { y = Max(x, z) }")
    shim = Shim(tmp_path, swap={"ElementWiseMaximum": "ElementWiseMinimum"})
    checked, x = Checked(model, tmp_path, **shim.options), np.float32([1, 2, 3, 4])
    checked.run({"x": x, "z": x})
    for _ in range(8):
        checked.session.run(None, {"x": x, "z": x[::-1].copy()})
    checked.run({"x": x, "z": x[::-1].copy()})
    assert checked.close().nodes("wrong_result") == {"y"}


def test_a_second_session_neither_compares_nor_compiles(tmp_path):
    shim, feeds = Shim(tmp_path), [sound(level, seed) for level in (1, 2000) for seed in range(6)]
    options = {"cache_dir": tmp_path / "cache", **shim.options}
    first = run_checked(energy_model(), tmp_path, *feeds, **options)
    compiles, entries = len(shim.calls("finalize")), {f: f.read_bytes() for f in (tmp_path / "cache").iterdir()}
    second = run_checked(energy_model(), tmp_path, *feeds, **options)
    assert second.mends == first.mends != []
    assert second.report["warnings"] == first.report["warnings"]
    assert len(shim.calls("finalize")) == compiles
    # Each comparison writes its verdicts to a new file.
    stamps = {f: f.stat().st_ino for f in entries}
    run_checked(energy_model(), tmp_path, *feeds, **options)
    assert stamps == {f: f.stat().st_ino for f in (tmp_path / "cache").iterdir()}


def test_a_new_shape_starts_with_the_mends_of_the_others(tmp_path):
    model = deep_model("square = Mul(half, half) next = Div(square, m)", blocks=2, m=np.float32(1000))
    profile = tmp_path / "profile.csv"
    checked = Checked(model, tmp_path, profiling_level="basic", profiling_file_path=profile)
    checked.run({"secret_input": noise(1, 16, scale=300)})
    before = compiles_in(profile)
    checked.run({"secret_input": noise(100, 16, scale=300)})
    assert len(checked.close().mends) == 1
    assert 0 < compiles_in(profile) - before < before


def test_the_share_counts_the_nodes_that_stay_with_the_runtime(tmp_path):
    model = parse("(float[4,16] x) => (float[4,16] y) { a = MatMul(x, w) y = Gemm(a, w) }", w=noise(16, 16))
    session = open_session(model, "htp", {"keep_on_cpu": "Gemm", "report_path": tmp_path / "r.json"}, strict=False)
    session.run(None, {"x": noise(4, 16)})
    assert '"npu_share": 0.5' in (tmp_path / "r.json").read_text()


def stateful(update):
    return parse(
        f"""(float[1,64] x, float[1,16] state) => (float[1,16] y, float[1,16] next) {{
            step = MatMul(x, w) {update} y = MatMul(next, v) }}""",
        w=np.abs(noise(64, 16, scale=0.01)),
        v=noise(16, 16),
        small=np.float32(1e-3),
        most=np.float32(0.999),
        half=np.float32(0.5),
        turn=np.linalg.qr(noise(16, 16))[0],
    )


@pytest.mark.parametrize(
    ("update", "drifts"),
    [
        ("added = Mul(step, small) next = Add(state, added)", True),
        ("added = Mul(step, small) kept = Mul(state, most) next = Add(kept, added)", True),
        ("added = Mul(step, small) turned = MatMul(state, turn) next = Add(turned, added)", True),
        ("kept = Mul(state, half) sum = Add(kept, step) next = Tanh(sum)", False),
    ],
)
def test_a_state_does_not_drift(tmp_path, update, drifts):
    model = stateful(update)

    def last_state(session):
        state = np.full((1, 16), 3, np.float32)
        for step in range(400):
            state = session.run(None, {"x": np.abs(noise(1, 64, seed=step)), "state": state})[1]
        return state

    checked = Checked(model, tmp_path)
    expected = last_state(ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]))
    assert_close([last_state(checked.session)], [expected], 3e-3)
    assert bool(checked.close().nodes("drift")) == drifts
    assert checked.share > 0.6


@pytest.mark.parametrize(("given", "mends"), [("TRUE", True), (" 0", False), ("Off", False)])
def test_the_option_is_read_as_people_write_it(given, mends):
    got = open_session(energy_model(), "htp", {"verify": given}).run(None, sound(2000))[0]
    assert np.allclose(got, reference(energy_model(), sound(2000))[0], rtol=0.02, atol=0.1) == mends


def test_a_gpu_in_fp16_is_checked_too(capfd):
    model = parse(
        "(float[4,16] x) => (float[4,16] y) { a = MatMul(x, w) y = MatMul(a, v) }",
        w=noise(16, 16, scale=1e3),
        v=noise(16, 16, scale=1e-3),
    )
    session = open_session(model, "gpu", {"gpu_precision": "fp16"})
    for level in 1, 100:
        feed = {"x": noise(4, 16, scale=level)}
        assert_close(session.run(None, feed), reference(model, feed), 1e-2)
    assert "the result of 'a' reaches" in capfd.readouterr().err
