"""A layer gives the same answer however its threads share it. The first run does not know yet how many will come."""

import numpy as np
import onnxruntime as ort
import pytest
from graphs import Graph, error, reference


@pytest.mark.parametrize("threads", [2, 3])
@pytest.mark.parametrize("outputs", [448, 640, 704])
@pytest.mark.parametrize(("size", "stride"), [(3, 2), (5, 1), (1, 1)])
def test_a_small_convolution_with_many_outputs_is_right_in_every_run(threads, outputs, size, stride):
    g = Graph(0)
    case = g.case(
        g.conv(g.input("x", g.normal(1, 32, 14, 14)), 32, outputs, size, strides=[stride] * 2), tolerance=1e-5
    )
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    providers = [("QNNExecutionProvider", {"backend_type": "cpu"})]
    session = ort.InferenceSession(case.model.SerializeToString(), settings, providers=providers)
    runs = [session.run(None, case.feeds[0]) for _ in range(10)]
    assert error(reference(case), runs[:1]) <= case.tolerance
    assert all(np.array_equal(run[0], runs[0][0]) for run in runs)
