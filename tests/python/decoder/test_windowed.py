"""GroupQueryAttention's windowed cache, which onnxruntime-genai's builder gives to Gemma's local layers."""

import numpy as np
import onnxruntime as ort
import pytest
from decoders import SIZE, WORDS, decoder_model
from support import TOLERANCE, assert_close, open_session

WINDOW = 6
# `shape_buckets` keeps a model from being taken as a decoder.
WAYS = {
    "in_place": ("cpu", {}),
    "mirrored": ("cpu", {"npu_rewrites": 1}),
    "by_shape": ("cpu", {"shape_buckets": "batch:2"}),
    "by_shape_as_npu": ("cpu", {"shape_buckets": "batch:2", "npu_rewrites": 1}),
    "htp": ("htp", {}),
}


def resident(total, capacity):
    """How many rows a cache holds after `total` tokens, by the operator's specification."""
    step = capacity - WINDOW + 1
    return total - step * -(-max(total - capacity, 0) // step)


def step(session, caches, tokens, mask):
    """One run, with each present on its past."""
    binding = session.io_binding()
    binding.bind_output("logits")
    binding.bind_cpu_input("input_ids", tokens)
    binding.bind_cpu_input("attention_mask", mask)
    for name, rows in caches.items():
        place = ("cpu", 0, rows.dtype, rows.shape, rows.ctypes.data)
        binding.bind_input(name, *place)
        binding.bind_output(name.replace("past_key_values", "present"), *place)
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0].numpy()


@pytest.mark.parametrize(
    ("way", "slack", "lengths"),
    [
        *((way, slack, [150]) for way in WAYS if way != "htp" for slack in (0, 3)),
        *((way, 3, lengths) for way in WAYS if way != "htp" for lengths in ([2], [4, 8])),
        ("htp", 3, [7]),
    ],
)
def test_the_logits_and_the_resident_rows_are_onnx_runtimes(way, slack, lengths, capfd):
    model, rng, capacity = (
        decoder_model(form="grouped", window=WINDOW, slack=slack),
        np.random.default_rng(0),
        WINDOW + slack,
    )
    backend, options = WAYS[way]
    sessions = [open_session(model, backend, options), ort.InferenceSession(model.SerializeToString())]
    shapes = {
        port.name: (len(lengths), 2, capacity if ".window." in port.name else 200, SIZE)
        for port in sessions[0].get_inputs()[2:]
    }
    caches = [{name: np.full(shape, np.nan, np.float32) for name, shape in shapes.items()} for _ in sessions]
    mask = np.ones((len(lengths), 0), np.int64)
    # Only a single sequence may read a second prompt.
    for turn, count in enumerate([max(lengths), *[1] * 9, *[8, 1] * (len(lengths) == 1)]):
        # ONNX Runtime takes no padded prompt here, so a shorter sequence is rewound after it.
        if turn == 1:
            mask *= np.arange(max(lengths)) < np.array(lengths)[:, None]
        mask = np.pad(mask, [(0, 0), (0, count)], constant_values=1)
        tokens = rng.integers(WORDS, size=(len(lengths), count))
        ours, theirs = (step(*pair, tokens, mask) for pair in zip(sessions, caches, strict=True))
        assert_close([ours], [theirs], TOLERANCE[backend])
        for sequence, total in enumerate(mask.sum(1)):
            held = {name: resident(total, capacity) if ".window." in name else total for name in shapes}
            rows = [[own[name][sequence, :, :count] for name, count in held.items()] for own in caches]
            assert_close(*rows, TOLERANCE[backend])
    assert "not as" not in capfd.readouterr().err
