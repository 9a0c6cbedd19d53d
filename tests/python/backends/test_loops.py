"""Loop, Scan and recurrent operators stay loops on our CPU backend, so that memory does not grow with the count."""

import numpy as np
import pytest
from checked import run_checked
from support import LINUX_ONLY, assert_close, noise, open_session, parse, peak_growth, reference, run_whole

YES = np.array(True)


def kernels_of(rows):
    return {row["Event Identifier"].rpartition(":")[2] for row in rows if row["Message"] == "NODE"}


def run_as_loop(model, *feeds, **how):
    for optimise in (False, True):
        assert "loop" in kernels_of(run_whole(model, "cpu", *feeds, optimise=optimise, **how))


def counted(body, counter="int64", **constants):
    """A Loop over the rows of `x`, which carries `a` to `b` and gathers `row`."""
    return parse(
        f"""(float[n,8] x, float[8] start) => (float[8] y, float[rounds,8] rows) {{
            shape = Shape<end=1>(x)
            length = Squeeze(shape)
            y, rows = Loop(length, yes, start) <body =
                step ({counter} i, bool on, float[8] a) => (bool more, float[8] b, float[8] row) {{ {body} }}>
        }}""",
        yes=YES,
        **constants,
    )


def rows_feeds(*lengths):
    return [{"x": noise(n, 8), "start": noise(8)} for n in lengths]


@pytest.mark.parametrize("seed", range(24))
def test_random_recurrent_layers(seed):
    rng = np.random.default_rng(seed)
    kind, gates = [("RNN", 1), ("GRU", 3), ("LSTM", 4)][seed % 3]
    direction = rng.choice(["forward", "reverse", "bidirectional"])
    sides, width, batch = 1 + (direction == "bidirectional"), int(rng.integers(1, 20)), int(rng.integers(1, 4))
    steps, dtype = int(rng.integers(5, 30)), np.float16 if seed % 8 == 7 else np.float32
    extra = {"GRU": f", linear_before_reset={seed % 2}", "LSTM": ", clip=2.0" * (seed % 2)}.get(kind, "")
    real, lengths, cell = "float16" if dtype == np.float16 else "float", rng.random() < 0.5, kind == "LSTM"
    model = parse(
        f"""({real}[n,{batch},5] x, {real}[{sides},{batch},{width}] h, int32[{batch}] l)
            => ({real}[n,{sides},{batch},{width}] y, {real}[{sides},{batch},{width}] last) {{
            y, last = {kind}<hidden_size={width}, direction="{direction}"{extra}>
                (x, w, r, b, {"l" if lengths else '""'}, h{", h, p" * cell})
        }}""",
        w=noise(sides, gates * width, 5, scale=0.4).astype(dtype),
        r=noise(sides, gates * width, width, scale=0.2, seed=1).astype(dtype),
        b=noise(sides, 2 * gates * width).astype(dtype),
        p=noise(sides, 3 * width, scale=0.3).astype(dtype),
    )
    feed = {"x": noise(steps, batch, 5).astype(dtype), "h": noise(sides, batch, width).astype(dtype)}
    feed["l"] = rng.integers(0, steps + 1, batch).astype(np.int32)
    run_as_loop(model, feed, tolerance=5e-3 if dtype == np.float16 else None)


@pytest.mark.parametrize(
    "body",
    [
        "row = Gather(x, i) s = MatMul(a, w) t = Add(s, row) b = Tanh(t) more = Identity(on)",
        "row = Identity(a) b = Gather(x, i) more = Less(i, five)",
        "row = Sin(start) b = Neg(a) more = Identity(on)",
        """f = Cast<to=1>(i) row = Mul(a, f) early = Less(i, five) more = Identity(on)
           b = If(early) <then_branch = t () => (float[8] p) { p = Cos(a) },
                          else_branch = e () => (float[8] q) { q = Neg(a) }>""",
        """row = Gather(x, i) more = Identity(on)
           b = Loop(five, yes, a) <body = inner (int64 j, bool go, float[8] c) => (bool again, float[8] d) {
               s = MatMul(c, w) t = Add(s, row) d = Tanh(t) again = Identity(go) }>""",
    ],
    ids=["weights", "ends_by_its_counter", "gathers_an_invariant", "branches_on_its_counter", "nested"],
)
def test_loops(body):
    run_as_loop(counted(body, w=noise(8, 8, scale=0.3), five=np.int64(5)), *rows_feeds(9, 2, 12, 1))


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_a_counter_that_is_declared_at_rank_1(backend):
    body = "at = Squeeze(i, axis) row = Gather(x, at) b = Add(a, row) more = Identity(on)"
    run_whole(counted(body, "int64[1]", axis=[0]), backend, *rows_feeds(2, 7))


def test_a_while_loop_on_a_counter_of_its_own():
    model = parse(
        """(float[n] x) => (int64 last, float[n] y) {
            length = Size(x)
            last, y = Loop("", yes, zero, x) <body = step (int64 i, bool on, int64 k, float[n] a)
                    => (bool more, int64 next, float[n] b) { next = Add(k, two) b = Cos(a) more = Less(next, length) }>
        }""",
        yes=YES,
        zero=np.int64(0),
        two=np.int64(2),
    )
    run_as_loop(model, {"x": noise(1)}, {"x": noise(31)})


def test_a_loop_on_shapes_alone_folds_to_a_constant():
    model = parse(
        """(float[n] x) => (float[m] y) {
            length = Size(x)
            total = Loop(length, yes, zero) <body = step (int64 i, bool on, int64[1] a) => (bool more, int64[1] b) {
                b = Add(a, i) more = Identity(on) }>
            y = Tile(x, total)
        }""",
        yes=YES,
        zero=[0],
    )
    run_whole(model, "cpu", {"x": noise(3)}, {"x": noise(7)})


def test_rounds_that_differ_in_their_shapes_are_unrolled():
    body = """from = Unsqueeze(i, axis) to = Add(from, one) seen = Slice(x, axis, to, axis)
              row = ReduceSum<keepdims=0>(seen, axis) b = Add(a, row) more = Identity(on)"""
    run_whole(counted(body, axis=[0], one=[1]), "cpu", *rows_feeds(9, 3))


def test_a_scan_backwards_along_other_axes_with_states_that_swap():
    model = parse(
        """(float[4] s, float[4,n] x, int64[n] k) => (float[4] p, float[4] q, float[4,n] y, int64[n] z) {
            p, q, y, z = Scan(s, s, x, k) <num_scan_inputs = 2, scan_input_axes = [1, 0],
                    scan_input_directions = [1, 0], scan_output_axes = [-1, 0], scan_output_directions = [1, 0],
                    body = step (float[4] a, float[4] b, float[4] v, int64 j)
                        => (float[4] c, float[4] d, float[4] w, int64 m) {
                c = Identity(b) d = Add(a, v) w = Mul(a, v) m = Mul(j, j) }>
        }"""
    )
    run_as_loop(model, *({"s": noise(4), "x": noise(4, n), "k": np.arange(n) + 2**31} for n in (6, 7)))


def lstm(steps="n"):
    text = f"(float[{steps},1,4] x) => (float[{steps},1,1,4] y) {{ y = LSTM<hidden_size=4>(x, w, r) }}"
    return parse(text, w=noise(1, 16, 4, scale=0.5), r=noise(1, 16, 4, seed=1, scale=0.5))


def test_a_loop_runs_from_a_context_model(tmp_path):
    path, feed = tmp_path / "saved.onnx", {"x": noise(20_000, 1, 4)}
    open_session(lstm(20_000), "cpu", keys={"ep.context_enable": 1, "ep.context_file_path": path})
    assert_close(open_session(str(path), "cpu").run(None, feed), reference(lstm(), feed), 1e-4)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 20_000


@pytest.mark.parametrize("rounds", [3, 9])
def test_weights_that_are_carried_as_states_stay_constants(rounds):
    model = parse(
        """(float[2,8] x, float[8] shift) => (float[2,8] y, float[8,8] same, float[8] kept, float[?,2,8] rows) {
            y, same, kept, rows = Loop(k, yes, x, w, shift) <body =
                step (int64 i, bool on, float[2,8] a, float[8,8] m, float[8] s)
                => (bool more, float[2,8] b, float[8,8] next_m, float[8] next_s, float[2,8] row) {
                    more = Identity(on) next_m = Identity(m) next_s = Identity(s)
                    p = MatMul(a, m) row = Add(p, s) b = Tanh(row) }>
        }""",
        k=np.int64(rounds),
        yes=YES,
        w=noise(8, 8),
    )
    kernels = kernels_of(run_whole(model, "cpu", {"x": noise(2, 8), "shift": noise(8)}))
    assert ("loop" if rounds > 4 else "matmul") in kernels


def nested_loops(count):
    return parse(
        """(float[2,8] x) => (float[2,8] y) {
            y = Loop(k, yes, x) <body = outer (int64 i, bool on, float[2,8] a) => (bool more, float[2,8] b) {
                more = Identity(on)
                b = Loop(k, yes, a) <body = inner (int64 j, bool go, float[2,8] c) => (bool again, float[2,8] d) {
                    again = Identity(go) s = MatMul(c, w) d = Tanh(s) }> }>
        }""",
        k=np.int64(count),
        yes=YES,
        w=noise(8, 8),
    )


@pytest.mark.parametrize(
    ("model", "shape"), [(nested_loops(700), (2, 8)), (lstm(), (100_000, 1, 4))], ids=["nested", "lstm"]
)
@LINUX_ONLY
def test_memory_does_not_grow_with_the_count(model, shape, tmp_path):
    assert peak_growth(model, {"x": noise(*shape)}, tmp_path) < 50 << 20


def test_a_long_recurrence_runs_on_the_npu_in_pieces(tmp_path):
    model = parse(
        "(float[320,1,8] x) => (float[320,1,1,8] y) { y = LSTM<hidden_size=8>(x, w, r) }",
        w=noise(1, 32, 8, scale=0.3),
        r=noise(1, 32, 8, scale=0.2),
    )
    checked = run_checked(model, tmp_path, {"x": noise(320, 1, 8)}, verify="strict")
    assert len(checked.report["graphs"][0]["stages"]) > 1
    assert (checked.share, checked.report["warnings"]) == (1, [])
