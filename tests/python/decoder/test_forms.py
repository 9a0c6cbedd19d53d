"""Every spelling of a decoder runs as one, and gives ONNX Runtime's logits and caches."""

import pytest
from decoders import Conversation, Design, decoder_model

DESIGNS = {
    "plain": Design(),
    "plain_window": Design(window=5),
    "plain_alibi_flat": Design(alibi=True, masking="flat"),
    "plain_select_softcap": Design(masking="select", softcap=2.0),
    "plain_infinite_one_group": Design(masking="infinite", groups=1),
    "plain_cross": Design(cross=True, groups=4),
    "plain_last_token": Design(head="last"),
    "grouped": Design("grouped"),
    "grouped_window_softcap": Design("grouped", window=5, softcap=2.0),
    "grouped_int4_last_token": Design("grouped", int4=True, head="last"),
    "standard_alibi": Design("standard", alibi=True),
    "joined_window": Design("joined", window=5),
    "scatter": Design("scatter"),
    "multihead": Design("multihead"),
}
MIRRORED = ["128 tokens{} and a cache of up to 512{}", "a token{} and a cache of up to 512{}"]


def converse(design, backend, options=None, batch=1, prompt=9):
    capacity = 400 if design.form == "scatter" else 0
    conversation = Conversation(
        decoder_model(design), backend, options, batch=batch, capacity=capacity, source=7 * design.cross
    )
    # GroupQueryAttention takes padding only on the right, and only one sequence with a second prompt.
    padding = 4 if batch > 1 and design.form not in ("grouped", "scatter") else 0
    return conversation.run_through(prompt, padding, reply=0 if batch > 1 else 3).close()


def mirrored(design, batch=1):
    sequences = f" of each of {batch} sequences" if batch > 1 else ""
    return [text.format(sequences, ", on a source of up to 128" if design.cross else "") for text in MIRRORED]


@pytest.mark.parametrize("name", DESIGNS)
def test_the_cpu_has_one_plan_for_every_length_of_the_cache(name):
    assert converse(DESIGNS[name], "cpu").graphs == ["a token", "9 tokens", "3 tokens"]
    assert len(converse(DESIGNS[name], "cpu", batch=3).graphs) == 3


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("name", DESIGNS)
def test_a_long_prompt_in_chunks_is_exact(name, batch):
    conversation = converse(DESIGNS[name], "cpu", {"npu_rewrites": 1}, batch, prompt=300)
    assert conversation.graphs == mirrored(DESIGNS[name], batch)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_npu_needs_two_graphs(name):
    batch = 2 if name in ("plain", "grouped", "plain_alibi_flat") else 1
    conversation = converse(DESIGNS[name], "htp", batch=batch, prompt=140 if name in ("plain", "grouped") else 9)
    assert conversation.graphs == mirrored(DESIGNS[name], batch)
    assert conversation.share > 0.99


@pytest.mark.parametrize("name", ["plain_cross", "grouped"])
def test_the_gpu_needs_two_graphs(name):
    assert converse(DESIGNS[name], "gpu").graphs == mirrored(DESIGNS[name])
