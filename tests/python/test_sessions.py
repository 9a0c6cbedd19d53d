import pytest
from support import cnn_model, noise, run_whole


@pytest.mark.parametrize("backend", ["cpu", "htp"])
@pytest.mark.parametrize("optimise", [False, True])
def test_a_network_runs_whole(backend, optimise):
    run_whole(cnn_model(), backend, {"x": noise(1, 3, 8, 8)}, optimise=optimise)
