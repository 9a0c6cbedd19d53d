"""Context models of decoders."""

from pathlib import Path

import numpy as np
import pytest
from command_line import hexbridge, saved
from decoders import Conversation, Design, decoder_model
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from support import cnn_model, open_session

STORED = Path(__file__).parents[2] / "formats"


def save(path, model, backend, sizes, **options):
    keys = {"ep.context_enable": 1, "ep.context_file_path": path, "ep.context_embed_mode": 1}
    open_session(model, backend, {"decoder_sizes": sizes, **options}, keys=keys)
    return path


@pytest.mark.parametrize(
    ("design", "backend", "sizes"),
    [
        (Design("grouped", int4=True), "htp", "64"),
        (Design(alibi=True), "cpu", " 256, 16 "),
        (Design("scatter"), "cpu", "CACHE=256"),
    ],
)
def test_a_saved_decoder_reads_prompts_and_tokens_with_no_compile(design, backend, sizes, tmp_path):
    model = decoder_model(design)
    path = save(tmp_path / "saved.onnx", model, backend, sizes)
    conversation = Conversation(model, backend, ours=path, capacity=200 * (design.form == "scatter"))
    conversation.run_through(reply=3 if backend == "htp" else 150).close()
    assert conversation.graphs == []
    assert backend == "cpu" or conversation.share > 0.99


def test_the_command_saves_a_decoder_and_learns_from_a_real_step(tmp_path):
    model, path = decoder_model(form="grouped", layers=1), tmp_path / "saved.onnx"
    speaker = Conversation(model, "cpu").theirs
    np.savez(tmp_path / "step.npz", **speaker.feed(np.array([[3, 4, 5]]), np.ones((1, 3), np.int64)), **speaker.caches)
    source = saved(model, tmp_path / "model.onnx")
    outcome = hexbridge("compile", source, "--capacity", "32", "--input", tmp_path / "step.npz", "-o", path)
    assert outcome.code == 0, outcome.err
    assert "any text up to the largest of the capacities 32" in outcome.out
    assert Conversation(model, "htp", ours=path).run_through().close().share > 0.99


def test_a_saved_encoder_decoder_takes_any_shorter_source_and_each_batch(tmp_path):
    model = decoder_model(cross=True)
    with pytest.raises(InvalidArgument, match="length of the encoder's output is open"):
        save(tmp_path / "open.onnx", model, "cpu", "32")
    path = save(tmp_path / "saved.onnx", model, "cpu", "32; source:20; batch:1,2")
    for batch, source in (1, 20), (2, 6):
        Conversation(model, "cpu", ours=path, batch=batch, source=source).run_through(prompt=1, reply=0)
    with pytest.raises(InvalidArgument, match="room for 20 rows, and this step needs 21"):
        Conversation(model, "cpu", ours=path, source=21).say(1)


def test_a_step_beyond_what_was_saved_is_an_error_that_says_so(tmp_path):
    model = decoder_model()
    path = save(tmp_path / "saved.onnx", model, "cpu", "16")
    conversation = Conversation(model, "cpu", ours=path)
    conversation.say(16)
    with pytest.raises(InvalidArgument, match=r"room for 16 rows, and this step needs 17.*--capacity"):
        conversation.say(1)
    with pytest.raises(InvalidArgument, match="no graph for a token of each of 2 sequences"):
        Conversation(model, "cpu", ours=path, batch=2).say(1)
    speaker = Conversation(model, "cpu", ours=path).ours
    with pytest.raises(InvalidArgument, match="index 99 is out of range"):
        speaker.step(np.array([[99]]), np.ones((1, 1), np.int64))


@pytest.mark.parametrize(
    ("sizes", "options", "cause"),
    [
        ("big", {}, "cannot hold 'big'"),
        ("0", {}, "cannot hold '0'"),
        ("64;beams:2", {}, "cannot hold 'beams:2'"),
        ("batch:2", {}, "names no capacity"),
        ("64;source:8", {}, "has no encoder's cache"),
        ("64", {"shapes": "batch=1"}, "not both"),
    ],
)
def test_sizes_that_cannot_be_saved_are_named(sizes, options, cause, tmp_path):
    with pytest.raises(InvalidArgument, match=cause):
        save(tmp_path / "saved.onnx", decoder_model(), "cpu", sizes, **options)


def test_another_model_is_not_saved_as_a_decoder(tmp_path):
    with pytest.raises(InvalidArgument, match="no cache that grows"):
        save(tmp_path / "saved.onnx", cnn_model("batch"), "cpu", "64")


# The host's half of a saved decoder is imported anew for each step, so a change of an importer could break these. Each
# is one layer with decoder_sizes=32.
STORED_DESIGNS = {
    "grouped": Design("grouped", layers=1, int4=True, window=5),
    "plain": Design(layers=1, int4=True, alibi=True),
}


@pytest.mark.parametrize("name", STORED_DESIGNS)
def test_a_decoder_of_format_version_2_runs(name):
    Conversation(decoder_model(STORED_DESIGNS[name]), "cpu", ours=STORED / f"v2_{name}_decoder.onnx").run_through()
