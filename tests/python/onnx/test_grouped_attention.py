"""GroupQueryAttention in seeded random forms, against ONNX Runtime's CPU provider."""

import numpy as np
import onnxruntime as ort
import pytest
from graphs import Graph, reference, run
from operator_rows import spoilt
from support import TOLERANCE, assert_close, open_session

STEPS = ["first prompt", "next token", "later prompt", "padded chunk"]


def random_call(seed):
    """A case, and how many queries and keys each sequence has. Unused cache rows hold NaN."""
    g = Graph(seed)

    def chance(p):
        return g.rng.random() < p

    def between(low, high, *shape):
        return g.rng.integers(low, np.add(high, 1), shape or None)

    step = STEPS[seed % len(STEPS)]
    is_first, is_chunk = step == "first prompt", step == "padded chunk"
    shared, batch = int(between(1, 2)), 1 if step == "later prompt" else int(between(1, 3))
    heads, features = shared * int(between(1, 3)), 16 * int(between(1, 2))
    length = 1 if step == "next token" else int(between(1 if is_first or is_chunk else 2, 6))
    total = length if is_first else length + int(between(1, 6))
    valid = between(0, length, batch) if is_chunk else np.full(batch, length)
    before = between(int(is_chunk), total - length, batch) * (not is_first)
    filled = between(1, length, batch) if is_first else before + valid
    borrows = not is_chunk and chance(0.2)  # no new keys and values: the cache has them already
    is_fixed = chance(0.5)
    held = total + int(between(0, 3)) if is_fixed else total if borrows else total - length

    if batch == 1 and not is_fixed and not is_chunk and not is_first:
        before, filled = np.array([total - length]), np.array([total])  # The total is the longest sequence's length.

    added = 0 if borrows else length
    new = [g.normal(batch, length, heads * features), *g.normal(2, batch, added, shared * features)]
    if is_chunk:
        new[1:] = (spoilt(part[:, None], valid)[:, 0] for part in new[1:])
    packs = not borrows and chance(0.3)
    inputs = [g.input("qkv", np.concatenate(new, 2)), "", ""] if packs else list(map(g.input, "qkv", new))
    has_cache = held > 0 or chance(0.5)
    for name in "old_k", "old_v":
        cache = spoilt(g.normal(batch, shared, held, features), filled if borrows else before)
        inputs.append(g.input(name, cache) if has_cache else "")
    total_is_data = is_fixed and chance(0.5)
    inputs.append(g.input("last", np.int32(filled - 1)))
    inputs.append(g.input("total", np.array(total, np.int32)) if total_is_data else np.int32(total))

    attributes = {"num_heads": heads, "kv_num_heads": shared}
    rest = [""] * 10
    if chance(0.6):
        angles = g.normal(total + 8, int(g.rng.choice([8, features // 2])))
        rest[:2] = np.cos(angles), np.sin(angles)
        attributes |= {"do_rotary": 1, "rotary_interleaved": int(chance(0.5))}
        if chance(0.5):
            rest[2] = g.input("positions", between(0, 8, batch, length))
    if chance(0.3):
        rest[3] = g.input("bias", g.normal(g.rng.choice([1, batch]), g.rng.choice([1, heads]), length, total))
    if chance(0.2):
        rest[4] = g.normal(heads)
    if is_chunk:
        rest[9] = g.input("valid", np.int32(valid))
    if chance(0.4):
        attributes["local_window_size"] = int(between(1, 4))
    elif not is_chunk and chance(0.2):
        attributes["causal"] = 0
    attributes |= {
        key: value for key, value in [("scale", 0.4), ("softcap", 2.0), ("smooth_softmax", 1)] if chance(0.2)
    }
    if not total_is_data and not is_chunk and chance(0.2):
        attributes["qk_output"] = int(between(1, 2))
    outputs = g.multi("ms.GroupQueryAttention", 3 + ("qk_output" in attributes), *inputs, *rest, **attributes)
    return g.case(*outputs, tolerance=0), valid, filled


def specified(outputs, valid, filled):
    """With zeros for the padding of a chunk, and for the unused rows of the new cache."""
    result, keys, values, *scores = outputs
    caches = (np.where(np.isnan(spoilt(np.zeros_like(keys), filled)), 0, cache) for cache in (keys, values))
    return [np.where(np.arange(result.shape[1])[:, None] < valid[:, None, None], result, 0), *caches, *scores]


@pytest.mark.parametrize(
    ("backend", "seed"),
    [
        *(("cpu", seed) for seed in range(300)),
        *((backend, seed) for backend, count in [("htp", 24), ("gpu", 4)] for seed in range(count)),
        *(pytest.param(backend, seed, marks=pytest.mark.slow) for backend in ("htp", "gpu") for seed in range(24, 120)),
    ],
)
def test_random_form(backend, seed):
    case, *lengths = random_call(seed)
    expected = specified(reference(case)[0], *lengths)
    assert all(np.isfinite(output).all() for output in expected)
    # The unused rows of the cache hold NaN, which the NPU does not hand back as it came.
    outputs = run(case, backend, options={"verify": "off"})[0]
    assert_close(specified(outputs, *lengths), expected, TOLERANCE[backend])


def test_decoding_in_one_buffer_for_the_past_and_the_present():
    g = Graph(0)
    steps = [(3, 3), (1, 4), (2, 6), (1, 7)]
    new = [g.input(name, *(g.normal(1, n, 16) for n, _ in steps), shape=[1, "new", 16]) for name in "qkv"]
    past = [g.input(name, *[np.zeros((1, 1, 9, 16), np.float32)] * 4) for name in ("old_k", "old_v")]
    last = g.input("last", *(np.int32([total - 1]) for _, total in steps))
    total = g.input("total", *(np.array(total, np.int32) for _, total in steps))
    outputs = g.multi("ms.GroupQueryAttention", 3, *new, *past, last, total, num_heads=1, kv_num_heads=1)
    case = g.case(*outputs, tolerance=0)

    def decode(session):
        caches = [ort.OrtValue.ortvalue_from_numpy(np.full((1, 1, 9, 16), np.nan, np.float32)) for _ in past]
        for feed in case.feeds:
            binding = session.io_binding()
            binding.bind_output(outputs[0])
            for name in *new, last, total:
                binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(feed[name]))
            for old, present, cache in zip(past, outputs[1:], caches, strict=True):
                binding.bind_ortvalue_input(old, cache)
                binding.bind_ortvalue_output(present, cache)
            session.run_with_iobinding(binding)
            yield binding.copy_outputs_to_cpu()[0]

    expected = list(decode(ort.InferenceSession(case.model.SerializeToString(), providers=["CPUExecutionProvider"])))
    assert np.isfinite(np.concatenate(expected, 1)).all()
    assert_close(list(decode(open_session(case.model, "cpu"))), expected, TOLERANCE["cpu"])
