import os
from types import SimpleNamespace

import onnxruntime_ep_hexbridge
import pytest

os.environ["HEXBRIDGE_CACHE_DIR"] = "off"
onnxruntime_ep_hexbridge.register()


@pytest.fixture(scope="session", autouse=True)
def warm_compiler():
    """A live session keeps the compile worker between tests, which saves its start for each."""
    from support import open_session, relu_model

    session = open_session(relu_model(), "cpu")
    yield
    del session


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def capfd(capfdbinary):
    """pytest's fixture of this name, able to read ONNX Runtime's log on Windows too."""
    from support import log_text

    def readouterr():
        captured = capfdbinary.readouterr()
        return type(captured)(*map(log_text, captured))

    return SimpleNamespace(readouterr=readouterr)
