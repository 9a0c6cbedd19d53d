"""Causal and windowed attention on our CPU backend: right over several blocks of keys, and in linear memory."""

import numpy as np
import pytest
from support import LINUX_ONLY, noise, parse, peak_growth, run_whole

GROUPED = """last = Shape<start=1, end=2>(x) total = Cast<to=6>(last) before = Sub(total, one) count = Squeeze(total)
             y, k, v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2{}>(x, x, x, , , before, count)"""
STANDARD = "y = Attention<is_causal=1, q_num_heads=2, kv_num_heads=2>(x, x, x{})"
FORMS = {
    "standard": STANDARD.format(""),
    "padded": "all = Shape<start=1, end=2>(x) used = Sub(all, three) " + STANDARD.format(", , , , used"),
    "grouped": GROUPED.format(""),
    "windowed": GROUPED.format(", local_window_size=70"),
    "multi_head": "y = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x)",
    "packed": "y = com.microsoft.Attention<num_heads=2, unidirectional=1>(x, w, b)",
}


def model_of(form):
    constants = {"one": np.int32([1]), "three": [3], "w": noise(32, 96, scale=0.2), "b": noise(96)}
    return parse(f"(float[1,n,32] x) => (float[1,n,32] y) {{ {FORMS[form]} }}", 24, **constants)


@pytest.mark.parametrize("form", FORMS)
def test_it_is_right(form):
    rows = run_whole(model_of(form), "cpu", *({"x": noise(1, n, 32)} for n in (5, 49, 1200)))
    assert any(row["Event Identifier"].endswith(":attention") for row in rows)


@pytest.mark.parametrize("form", FORMS)
@LINUX_ONLY
def test_its_memory_is_linear(form, tmp_path):
    assert peak_growth(model_of(form), {"x": noise(1, 8000, 32)}, tmp_path) < 40 << 20
