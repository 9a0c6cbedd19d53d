"""Values that need more than fp16's 11 bits are found by structure, and computed on the host whatever `verify` says."""

import numpy as np
import pytest
from checked import run_checked
from support import noise, parse

FREQUENCIES = (10000.0 ** -(np.arange(16) / 16)).astype(np.float32)
LAYER = {"w": noise(16, 64, scale=0.25)}
RANDOM = np.random.default_rng(0)

# name: the graph, which ends in a layer; its weights; its feed; a node that must be on the host
ROWS = {
    "rotary_angles": (
        """(int64[8,1] positions) => (float[8,64] y) {
            real = Cast<to=1>(positions) angles = Mul(real, f) waves = Sin(angles) y = MatMul(waves, w) }""",
        {"f": FREQUENCIES},
        {"positions": np.arange(4001, 4009)[:, None]},
        "waves",
    ),
    "timestep_held_in_a_float": (
        """(float[8,1] t) => (float[8,64] y) { angles = Mul(t, f) waves = Cos(angles) y = MatMul(waves, w) }""",
        {"f": FREQUENCIES},
        {"t": np.linspace(700, 999, 8, dtype=np.float32)[:, None]},
        "waves",
    ),
    "running_phase": (
        """(float[4096] pitch) => (float[256,64] y) {
            turns = CumSum(pitch, zero) angles = Mul(turns, tau) wave = Sin(angles)
            frames = Reshape(wave, shape) y = MatMul(frames, w) }""",
        {"zero": np.int64(0), "tau": np.float32(2 * np.pi), "shape": [256, 16]},
        {"pitch": RANDOM.uniform(0.1, 0.2, 4096).astype(np.float32)},
        "turns",
    ),
    "ids_held_in_floats": (
        """(float[8] ids) => (float[8,64] y) {
            next = Add(ids, one) whole = Cast<to=7>(next) rows = Gather(table, whole) y = MatMul(rows, w) }""",
        {"one": np.float32(1), "table": noise(9000, 16)},
        {"ids": np.arange(8100, 8108, dtype=np.float32)},
        "whole",
    ),
    "distances_between_positions": (
        """(int64[16] p) => (float[16,64] y) {
            keys = Cast<to=1>(p) queries = Unsqueeze(keys, one) apart = Sub(queries, keys) y = MatMul(apart, w) }""",
        {"one": [1]},
        {"p": np.arange(30001, 30017)},
        "apart",
    ),
    "sampling_grid": (
        """(float[1,16,3,700] image, float[1,1,64,2] flow) => (float[64,64] y) {
            grid = Add(flow, base) seen = GridSample<align_corners=1>(image, grid)
            flat = Reshape(seen, shape) y = Gemm<transA=1>(flat, w) }""",
        {"base": RANDOM.uniform(0.5, 0.9, (1, 1, 64, 2)).astype(np.float32), "shape": [16, 64]},
        {"image": noise(1, 16, 3, 700), "flow": noise(1, 1, 64, 2, scale=0.01)},
        "grid",
    ),
}


@pytest.mark.parametrize("name", ROWS)
def test_it_is_right_without_any_comparison(tmp_path, name):
    text, weights, feed, on_host = ROWS[name]
    checked = run_checked(parse(text, **weights, **LAYER), tmp_path, feed, verify="off")
    assert on_host in checked.nodes("exact_values")
    assert checked.share == 1
    assert checked.report["warnings"] == []


def test_an_index_that_is_returned_as_a_float_is_exact(tmp_path):
    model = parse("(float[2,6000] x) => (float[2,1] y) { best = ArgMax<axis=1>(x) y = Cast<to=1>(best) }")
    x = np.zeros((2, 6000), np.float32)
    x[0, 5001] = x[1, 4099] = 1
    assert run_checked(model, tmp_path, {"x": x}, tolerance=1e-7, verify="off").share > 0


@pytest.mark.parametrize(
    "body",
    [
        "waves = Sin(x) y = MatMul(waves, w)",
        "a = MatMul(x, v) b = Mul(a, gain) waves = Sin(b) c = Mul(waves, waves) d = Add(a, c) y = MatMul(d, w)",
        "real = Cast<to=1>(mask) kept = Mul(x, real) y = MatMul(kept, w)",
    ],
)
def test_ordinary_values_stay_on_the_npu(tmp_path, body):
    weights = {"v": noise(16, 16, scale=0.25), "gain": noise(16), **LAYER}
    model = parse(f"(float[8,16] x, int64[8,16] mask) => (float[8,64] y) {{ {body} }}", **weights)
    checked = run_checked(model, tmp_path, {"x": noise(8, 16), "mask": np.ones((8, 16), np.int64)})
    assert (checked.report["host_parts"], checked.share) == ([], 1)
