import os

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
