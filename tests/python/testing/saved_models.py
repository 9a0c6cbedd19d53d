"""Models that tests save as context models, each with a feed."""

import numpy as np
from support import noise, parse


def encoder():
    model = parse(
        """(int64[1,6] ids, float[1,6,16] extra) => (float[1,6,16] y, float[1,6,6] weights) {
            words = Gather(table, ids)
            sum = Add(words, extra)
            x = LayerNormalization(sum, gamma, gamma)
            q = MatMul(x, w)
            k = Transpose<perm=[0,2,1]>(x)
            scores = MatMul(q, k)
            weights = Softmax(scores)
            mixed = MatMul(weights, x)
            y = Gelu(mixed)
        }""",
        table=noise(20, 16),
        gamma=noise(16, scale=0.5),
        w=noise(16, 16, scale=0.1),
    )
    return model, {"ids": np.arange(6).reshape(1, 6) * 3, "extra": noise(1, 6, 16)}


def quantized():
    """Two inputs and two outputs of one type and shape, so that swapped ports show."""
    model = parse("""(float[1,8] b, float[1,8] a) => (float[1,8] z, float[1,8] y) <float s = {0.05}, uint8 o = {128}> {
        qa = QuantizeLinear(a, s, o)  da = DequantizeLinear(qa, s, o)
        qb = QuantizeLinear(b, s, o)  db = DequantizeLinear(qb, s, o)
        less = Sub(da, db)  ql = QuantizeLinear(less, s, o)  y = DequantizeLinear(ql, s, o)
        more = Add(da, db)  qm = QuantizeLinear(more, s, o)  z = DequantizeLinear(qm, s, o)
    }""")
    return model, {"a": noise(1, 8), "b": noise(1, 8, seed=1)}


def lstm_and_causal_attention():
    """On our CPU backend it holds the primitives that only that backend has."""
    model = parse(
        """(float[9,1,4] x) => (float[1,1,9,4] y) {
            states = LSTM<hidden_size=4>(x, w, r)
            rows = Transpose<perm=[1,2,0,3]>(states)
            y = Attention<is_causal=1>(rows, rows, rows)
        }""",
        23,
        w=noise(1, 16, 4),
        r=noise(1, 16, 4, seed=1),
    )
    return model, {"x": noise(9, 1, 4)}
