"""Open dimensions are padded to capacities, exactly. `npu_rewrites=1` makes the CPU backend pad as the NPU does."""

import json

import numpy as np
import pytest
import sized_graphs
from checked import run_checked
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from support import NEEDS_ESTIMATES, TOLERANCE, assert_close, noise, open_session, parse, profile_rows, reference

BOTH = pytest.mark.parametrize("backend", ["cpu", "htp"])


class Counted:
    """A session that pads, and whose graphs and runs on its backend are counted."""

    def __init__(self, model, backend, folder, options=None, strict=True):
        self.model, self.backend, self.profile = model, backend, folder / "profile.csv"
        own = {"profiling_level": "basic", "profiling_file_path": self.profile}
        own |= {"npu_rewrites": "1"} if backend == "cpu" else {}
        self.session = open_session(model, backend, own | (options or {}), strict=strict)

    def count(self, event):
        return sum(row["Event Identifier"] == event for row in profile_rows(self.profile))

    @property
    def graphs(self):
        return self.count("QNN (finalize) time")

    def check(self, *feeds, tolerance=None):
        for feed in feeds:
            assert_close(
                self.session.run(None, feed), reference(self.model, feed), tolerance or TOLERANCE[self.backend]
            )
        assert self.count("QNN (execute) time") >= len(feeds)
        return self


def sizes_below_capacity(rng, count):
    """Long after short and short after long. All have the capacity 4 x 16 x 16."""
    drawn = [(int(rng.integers(3, 5)), *map(int, rng.integers(9, 17, 2))) for _ in range(count)]
    return [sized_graphs.feed(*sizes) for sizes in [drawn[0], (4, 16, 16), (3, 9, 9), *drawn[1:]]]


@pytest.mark.parametrize("name", sized_graphs.BLOCKS)
def test_each_block_takes_any_size_in_one_graph(name, tmp_path):
    feeds = sizes_below_capacity(np.random.default_rng(0), 3)
    assert Counted(sized_graphs.chain([name]), "cpu", tmp_path).check(*feeds).graphs == 1


def is_right_unpadded(model, feeds):
    shapes = ";".join("z=" + "x".join(map(str, feed["z"].shape)) for feed in feeds)
    session = open_session(model, "htp", {"verify": "off", "shapes": shapes})
    pairs = [(session.run(None, feed)[0], reference(model, feed)[0]) for feed in feeds]
    return all(np.abs(got - want).max() <= TOLERANCE["htp"] * np.abs(want).max() for got, want in pairs)


def check_random_graph(backend, seed, folder):
    rng = np.random.default_rng(seed)
    model = sized_graphs.chain(sized_graphs.random_names(rng, 4))
    feeds = sizes_below_capacity(rng, 3 if backend == "cpu" else 1)
    # Checked answers may add a graph with probes, and would hide a wrong answer behind the CPU's.
    options = {"verify": "off"} if backend == "htp" else {}
    try:
        counted = Counted(model, backend, folder, options).check(*feeds)
    except AssertionError:
        if backend == "htp" and not is_right_unpadded(model, feeds):
            pytest.skip("fp16 is too coarse for this graph even at its true shapes")
        raise
    assert counted.graphs == 1


@pytest.mark.parametrize(("backend", "seed"), [("cpu", n) for n in range(60)] + [("htp", n) for n in range(8)])
def test_random_graphs_at_random_sizes(backend, seed, tmp_path):
    check_random_graph(backend, seed, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "seed"), [("cpu", n) for n in range(60, 600)] + [("htp", n) for n in range(8, 60)])
def test_many_random_graphs_at_random_sizes(backend, seed, tmp_path):
    check_random_graph(backend, seed, tmp_path)


@pytest.mark.parametrize("name", ["max_pool", "selected_attention", "log_softmax", "reciprocal", "exponential"])
def test_checked_answers_find_no_fault_in_the_padding(name, tmp_path):
    feeds = sizes_below_capacity(np.random.default_rng(0), 1)
    assert run_checked(sized_graphs.chain([name]), tmp_path, *feeds, verify="strict").share > 0.9


def layers(body, dtype):
    """`body` takes x to r. Its input and its result are quantised, and so are the weights w."""
    zero = (np.iinfo(dtype).max + 1) // 2
    return parse(
        f"""(float[1,4,height,width] z) => (float[?,?,?,?] y) {{
            q = QuantizeLinear(z, step, zero)  x = DequantizeLinear(q, step, zero)  w = DequantizeLinear(levels, tiny)
            {body}
            p = QuantizeLinear(r, step, zero)  y = DequantizeLinear(p, step, zero)
        }}""",
        step=np.float32(4 / zero),
        zero=dtype(zero),
        levels=(noise(4, 4, 3, 3) * 30).astype(np.int8),
        tiny=np.float32(0.003),
    )


def check_levels(counted, dtype, shapes):
    """A sum may round to the next of 256 levels."""
    slack = 1.01 * 8 / 256 if dtype == np.uint8 else 0.01
    for shape in shapes:
        feed = {"z": noise(*shape) - 1}
        np.testing.assert_allclose(counted.session.run(None, feed)[0], reference(counted.model, feed)[0], atol=slack)
    assert counted.count("QNN (execute) time") >= len(shapes)


@BOTH
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    "body",
    [
        "r = Conv<pads=[1,1,1,1]>(x, w)",
        "r = ConvTranspose<strides=[2,2]>(x, w)",
        "r = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
        "r = GlobalAveragePool(x)",
        "r = Softmax(x)",
    ],
)
def test_quantised_layers(body, dtype, backend, tmp_path):
    counted = Counted(layers(body, dtype), backend, tmp_path)
    check_levels(counted, dtype, [(1, 4, 5, 7), (1, 4, 8, 8), (1, 4, 7, 5)])
    assert counted.graphs == 1


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("body", "graphs"), [("r = Conv<pads=[1,1,1,1]>(x, w)", 1), ("r = Softmax(x)", 1), ("r = GlobalAveragePool(x)", 2)]
)
def test_a_chip_without_fp16_pads_what_needs_no_floats(body, graphs, dtype, tmp_path):
    counted = Counted(layers(body, dtype), "htp", tmp_path, {"soc_model": "35"})
    check_levels(counted, dtype, [(1, 4, 5, 7), (1, 4, 7, 5)])
    assert counted.graphs == graphs


def unmasked_model(channels=16):
    return parse(
        f"""(float[1,{channels},length] x) => (float[1,{channels}] y) {{
            conv = Conv<pads=[2,2]>(x, w, b)
            norm = InstanceNormalization(conv, g, b)
            rows = Transpose<perm=[0,2,1]>(norm)
            q = MatMul(rows, m)
            scores = MatMul(q, norm)
            weights = Softmax(scores)
            mixed = MatMul(weights, rows)
            y = ReduceMean<keepdims=0>(mixed, axis)
        }}""",
        w=noise(channels, channels, 5, scale=0.1),
        b=noise(channels),
        g=noise(channels, seed=1),
        m=noise(channels, channels, scale=0.02),
        axis=[1],
    )


def test_forty_lengths_take_six_compiles_and_run_on_the_npu(tmp_path):
    lengths = np.random.default_rng(0).permutation(np.linspace(40, 200, 40).astype(int))
    checked = run_checked(unmasked_model(), tmp_path, *({"x": noise(1, 16, n)} for n in lengths))
    assert sorted(graph["shapes"]["x"][2] for graph in checked.report["graphs"]) == [48, 64, 96, 128, 192, 256]
    assert checked.share > 0.9


def test_the_ladder_wastes_under_a_fifth(tmp_path):
    report, lengths = tmp_path / "report.json", np.arange(33, 2049)
    model = parse("(float[n] x) => (float[n] y) { y = Softmax(x) }")
    Counted(model, "cpu", tmp_path, {"report_path": report}).check(*({"x": noise(n)} for n in lengths[::-13]))
    capacities = np.sort([graph["shapes"]["x"][0] for graph in json.loads(report.read_text())["graphs"]])
    assert np.mean(capacities[np.searchsorted(capacities, lengths)] / lengths - 1) < 0.2


def test_a_larger_capacity_is_borrowed_until_that_has_cost_as_much_as_a_compile(tmp_path):
    counted = Counted(parse("(float[n,8] x) => (float[1,8] y) { y = ReduceMean(x, a) }", a=[0]), "cpu", tmp_path)
    assert counted.check({"x": noise(7, 8)}, {"x": noise(3, 8)}, {"x": noise(2, 8)}).graphs == 1
    assert counted.check(*[{"x": noise(3, 8)}] * 70).graphs == 2


@BOTH
def test_a_size_that_the_data_decides(backend, tmp_path):
    model = parse(
        """(float[24,8] x, float[24] keep) => (float[1,8] y) {
            found = NonZero(keep)
            places = Squeeze(found, first)
            rows = Gather(x, places)
            weights = Softmax<axis=0>(rows)
            mixed = Mul(weights, rows)
            y = ReduceMean(mixed, first)
        }""",
        first=[0],
    )
    feeds = [{"x": noise(24, 8), "keep": (np.arange(24) * 7 % 24 < n).astype(np.float32)} for n in (11, 16, 9, 13)]
    assert Counted(model, backend, tmp_path, strict=False).check(*feeds).graphs == 1


@BOTH
def test_a_dimension_that_cannot_be_followed_is_named_once(backend, tmp_path, capfd):
    model = parse("""(float[batch,n] x) => (float[batch,n] y) {
        size = Shape<start=1>(x)  bound = Cast<to=1>(size)  top = Squeeze(bound)  low = Neg(top)
        y = Clip(x, low, top)
    }""")
    counted = Counted(model, backend, tmp_path).check(*({"x": noise(*s, scale=9)} for s in [(3, 5), (3, 6), (4, 5)]))
    told = [line for line in capfd.readouterr().err.splitlines() if "cannot be padded" in line]
    assert len(told) == 1
    assert "axis 1 of 'x' (n)" in told[0]
    assert "node 'y' (Clip)" in told[0]
    assert counted.graphs == 2


def test_a_table_of_positions_that_ends_below_the_capacity(tmp_path, capfd):
    model = parse(
        """(float[n] x) => (float[n] y) { n = Shape(x)  p = Slice(table, zero, n)  s = Add(x, p)  y = Softmax(s) }""",
        table=noise(77),
        zero=[0],
    )
    assert Counted(model, "cpu", tmp_path).check(*({"x": noise(n)} for n in (70, 77, 65, 76))).graphs == 1
    assert "cannot be padded" not in capfd.readouterr().err


def test_a_length_that_is_the_sum_of_two_others(tmp_path):
    model = parse("""(float[past,4] cache, float[new,4] x, float[all,1] bias) => (float[all,4] y) {
        rows = Concat<axis=0>(cache, x)  biased = Add(rows, bias)  y = Softmax<axis=0>(biased)
    }""")
    feeds = [{"cache": noise(n, 4), "x": noise(m, 4), "bias": noise(n + m, 1)} for n, m in [(35, 5), (47, 7), (40, 8)]]
    assert Counted(model, "cpu", tmp_path).check(*feeds).graphs == 1


def test_a_row_that_the_model_hides_as_a_whole_stays_even(tmp_path):
    model = parse(
        """(float[2,n,n] x, float[2,1,n] bias) => (float[2,n,n] y) { t = Tanh(x)  s = Add(t, bias)  y = Softmax(s) }"""
    )
    bias = np.full((2, 1, 5), np.finfo(np.float32).min)
    bias[1] = [0, 0, 0, -np.inf, -np.inf]
    assert Counted(model, "cpu", tmp_path).check({"x": noise(2, 5, 5), "bias": bias}).graphs == 1


def test_an_index_into_the_padding_is_out_of_range(tmp_path):
    model = parse("(float[n] x, int64[2] i) => (float[2] y) { y = Gather(x, i) }")
    counted = Counted(model, "cpu", tmp_path).check({"x": noise(5), "i": np.array([-5, 4])})
    for index in 5, -6:
        with pytest.raises((Fail, InvalidArgument), match="out of range"):
            counted.session.run(None, {"x": noise(5), "i": np.array([0, index])})


def test_inputs_that_disagree_are_refused_though_their_capacities_agree(tmp_path):
    counted = Counted(parse("(float[n] a, float[m] b) => (float[?] y) { y = Add(a, b) }"), "cpu", tmp_path)
    counted.check({"a": noise(5), "b": noise(5)}, {"a": noise(5), "b": noise(1)})
    with pytest.raises(InvalidArgument, match="cannot run at a=5, b=6"):
        counted.session.run(None, {"a": noise(5), "b": noise(6)})


@NEEDS_ESTIMATES
def test_masks_cost_little_at_full_capacity(tmp_path):
    def cycles(options):
        own = {"soc_model": "52", "report_path": tmp_path / "report.json", "enable_htp_prepare_only": "1"}
        keys = {"ep.context_enable": 1, "ep.context_file_path": tmp_path / f"{next(iter(options))}.onnx"}
        open_session(unmasked_model(128), "htp", own | options, keys=keys)
        return json.loads((tmp_path / "report.json").read_text())["graphs"][0]["stages"][0]["estimated_cycles"]

    assert cycles({"shape_buckets": "length:192"}) <= 1.25 * cycles({"shapes": "length=192"})
