"""Light partitions between nodes whose shapes the data decides stay with ONNX Runtime."""

import json

import numpy as np
import pytest
from support import assert_close, noise, open_session, parse, reference


def cut_model(middle):
    """Two heavy layers, and between two NonZero one of `middle` weights. The last reads a size that the middle took."""
    return parse(
        """(float[n,64] x) => (float[m,64] y) {
            h = MatMul(x, w)
            first = ReduceMax<keepdims=0>(h, last)
            chosen = Greater(first, bar)
            places = NonZero(chosen)
            rows = Squeeze(places, zero)
            some = Gather(h, rows)
            shape = Shape(some)
            light = MatMul(some, v)
            second = ReduceMax<keepdims=0>(light, last)
            others = NonZero(second)
            again = Squeeze(others, zero)
            rest = Gather(some, again)
            out = MatMul(rest, u)
            y = Reshape(out, shape)
        }""",
        w=noise(64, 64, scale=0.2),
        u=noise(64, 64, seed=1, scale=0.2),
        v=noise(64, middle // 64, seed=2),
        last=np.array([-1]),
        zero=np.array([0]),
        bar=np.float32(-100),
    )


@pytest.mark.parametrize(("backend", "middle", "partitions"), [("htp", 128, 2), ("htp", 4096, 3), ("cpu", 128, 3)])
def test_only_a_light_partition_is_left_and_only_where_compiles_are_slow(backend, middle, partitions, tmp_path):
    model, path = cut_model(middle), tmp_path / "report.json"
    session = open_session(model, backend, {"report_path": path, "wait_for_npu": 1}, strict=False)
    feed = {"x": noise(5, 64)}
    assert_close(session.run(None, feed), reference(model, feed), 1e-2)
    del session
    report = json.loads(path.read_text())
    assert report["summary"]["partitions"] == partitions
    left = {node["op_type"] for node in report["refused"] if node["kind"] == "too_little_work"}
    assert ("MatMul" in left) == (partitions == 2)
    assert not [text for text in report["warnings"] if "such shapes" in text]
