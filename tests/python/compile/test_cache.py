import os
import signal
import stat
import subprocess
import sys

import pytest
from shim import Shim
from support import assert_close, corrupt, noise, open_session, parse, reference

FEED = {"x": noise(2, 64)}


def layer(seed=0):
    return parse("(float[2,64] x) => (float[2,64] y) { y = MatMul(x, w) }", w=noise(64, 64, seed=seed))


class Cached:
    def __init__(self, folder):
        self.shim, self.folder = Shim(folder), folder / "cache"

    def compiles(self, model, **options):
        """Whether a right session for `model` needed the compiler."""
        before = len(self.shim.calls("finalize"))
        session = open_session(model, None, {**self.shim.options, "cache_dir": self.folder, **options})
        assert_close(session.run(None, FEED), reference(model, FEED), 1e-2)
        return len(self.shim.calls("finalize")) > before

    def entries(self):
        return sorted(self.folder.glob("*.hbcache"))


@pytest.fixture
def cache(tmp_path):
    return Cached(tmp_path)


def test_the_key_covers_what_matters(cache):
    assert [cache.compiles(layer()) for _ in range(2)] == [True, False]
    assert not cache.compiles(layer(), htp_performance_mode="burst", run_timeout_s=9)
    assert cache.compiles(layer(seed=1))
    for option in (
        {"soc_model": 57},
        {"vtcm_mb": 2},
        {"htp_graph_finalization_optimization_mode": 1},
        {"cache_dir": " Off"},
    ):
        assert cache.compiles(layer(), **option)
    cache.shim = Shim(cache.folder.parent, build_id="v2.51.9")
    assert cache.compiles(layer())


def test_it_is_on_by_default_and_private(tmp_path, monkeypatch):
    monkeypatch.delenv("HEXBRIDGE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path))
    open_session(layer(), "htp")
    folder = tmp_path / ("hexbridge/cache" if sys.platform == "win32" else "hexbridge")
    assert [file.suffix for file in folder.iterdir()] == [".hbcache"]
    assert sys.platform == "win32" or stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_the_entry_used_longest_ago_makes_room(cache):
    for seed in 0, 1:
        cache.compiles(layer(seed))
    used = sum(entry.stat().st_size for entry in cache.entries())
    filler = cache.folder / "filler.hbcache"
    filler.write_bytes(bytes((1 << 20) - used - 1000))
    (cache.folder / "not ours").write_bytes(bytes(2 << 20))
    assert not cache.compiles(layer(0))
    assert cache.compiles(layer(2), cache_limit_mb=1)
    assert [cache.compiles(layer(seed)) for seed in (0, 2, 1)] == [False, False, True]
    assert filler.exists()
    assert (cache.folder / "not ours").exists()


def test_a_damaged_entry_is_rebuilt_with_one_line(cache, capfd):
    cache.compiles(layer())
    (entry,) = cache.entries()
    original = entry.read_bytes()
    for seed in range(12):
        entry.write_bytes(corrupt(original, seed))
        assert cache.compiles(layer())
        assert capfd.readouterr().err.count("is damaged or stale, and is rebuilt") == 1
    assert not cache.compiles(layer())


def test_an_entry_that_no_longer_loads_is_rebuilt(cache, capfd):
    cache.compiles(layer())
    cache.shim.cue(faults=[{"call": "load", "do": 5005, "times": 1}])
    assert cache.compiles(layer())
    assert "is rebuilt: Loading the context binary failed with QNN error 5005" in capfd.readouterr().err


def test_a_folder_that_cannot_be_written_costs_only_the_cache(cache, capfd):
    cache.folder.write_text("a file")
    assert cache.compiles(layer())
    assert "is not cached" in capfd.readouterr().err


def start(cache, prelude=""):
    code = f"""if True:
        import sys
        sys.path[:] = {sys.path!r}
        import onnxruntime_ep_hexbridge, support, test_cache
        onnxruntime_ep_hexbridge.register()
        {prelude}
        support.open_session(test_cache.layer(), None, {cache.shim.options | {"cache_dir": str(cache.folder)}!r})
    """
    return subprocess.Popen([sys.executable, "-B", "-c", code], stderr=subprocess.PIPE, text=True)


# The limit on a file's size stops the write part of the way: with a signal that kills, or as a full disk does.
LIMIT = (
    "import resource, signal; signal.signal(signal.SIGXFSZ, {}); resource.setrlimit(resource.RLIMIT_FSIZE, (9000,) * 2)"
)


def test_a_process_killed_in_mid_write_leaves_a_usable_cache(cache):
    with start(cache, LIMIT.format("signal.SIG_DFL")) as writer:
        assert writer.wait() == -signal.SIGXFSZ
    (partial,) = cache.folder.iterdir()
    assert partial.stat().st_size == 9000
    os.utime(partial, (0, 0))
    assert [cache.compiles(layer()) for _ in range(2)] == [True, False]
    assert not partial.exists()


def test_a_full_disk_costs_only_the_cache(cache):
    with start(cache, LIMIT.format("signal.SIG_IGN")) as writer:
        assert "is not cached" in writer.communicate()[1]
    assert writer.returncode == 0
    assert list(cache.folder.iterdir()) == []


def test_processes_share_it(cache):
    for writer in [start(cache) for _ in range(3)]:
        assert (writer.communicate()[1], writer.returncode) == ("", 0)
    assert len(list(cache.folder.iterdir())) == 1
    assert not cache.compiles(layer())
