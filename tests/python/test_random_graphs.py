"""Random small graphs, float and quantised, static and dynamic, against ONNX Runtime's CPU provider."""

import numpy as np
import pytest
from graphs import BACKENDS, reference, run
from random_graphs import random_case

# The relative L2 error allowed. A value that rounds to the next step moves everything after it, and an average
# between scales of two to one is a tie in half of its values.
ALLOWED = {
    "cpu": {None: 1e-5, np.uint8: 3e-2, np.int8: 3e-2, np.uint16: 5e-4},
    "htp": {None: 1e-2, np.uint8: 8e-2, np.int8: 8e-2, np.uint16: 1e-2},
}
SEEDS = [*range(32), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(32, 320))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_agrees_with_onnx_runtime(backend, seed):
    dtype = [None, np.uint8, None, np.uint16, None, np.int8, np.uint8][seed % 7]
    case = random_case(seed, dtype, dynamic=seed % 3 == 0)
    allowed = ALLOWED["htp" if backend == "htp" else "cpu"][dtype]
    for actual, expected in zip(run(case, backend), reference(case), strict=True):
        for got, want in zip(actual, expected, strict=True):
            assert got.shape == want.shape
            assert np.linalg.norm(got - want) <= allowed * max(np.linalg.norm(want), 0.1 * want.size**0.5)
