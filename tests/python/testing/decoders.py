"""Small decoders in each form that exporters write, and a conversation with one beside ONNX Runtime's CPU provider."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from graphs import Graph
from onnx import TensorProto, helper
from support import TOLERANCE, assert_close, open_session

HEADS, SIZE, WORDS, POSITIONS = 4, 16, 48, 5000
WIDTH = HEADS * SIZE
LOWEST = np.finfo(np.float32).min


@dataclass(frozen=True)
class Design:
    """`form` is how attention is spelt: plain, grouped, standard, joined (Concat, then the standard's Attention),
    scatter or multihead."""

    form: str = "plain"
    groups: int = 2
    layers: int = 2
    window: int = 0
    softcap: float = 0
    alibi: bool = False
    masking: str = "add"  # of the plain form: add, select, flat (with one axis for sequences and heads) or infinite
    cross: bool = False
    int4: bool = False
    head: str = "all"  # of the tokens: all, last, or sum, which mixes them
    causal: bool = True
    slack: int | None = None  # if given, every other grouped layer has a windowed cache with this many rows to spare


class DecoderBuilder(Graph):
    def __init__(self, design):
        super().__init__(seed=7, opset=24)
        self.design, self.outputs = design, []
        self.groups = HEADS if design.form == "multihead" else design.groups

    def port(self, name, element, *shape):
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def output(self, name, value, *shape):
        for node in self.nodes:
            for names in (node.input, node.output):
                names[:] = [name if other == value else other for other in names]
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def dim(self, x, axis):
        return self.op("Gather", self.op("Shape", x), axis)

    def project(self, x, outputs):
        return (self.linear_int4 if self.design.int4 else self.linear)(self.op("Mul", x, 1.5), WIDTH, outputs)

    def norm(self, x):
        return self.op("RMSNormalization", x, self.normal(WIDTH, std=0.1, mean=1))

    def split(self, x):
        return self.op("Transpose", self.op("Reshape", x, [0, 0, -1, SIZE]), perm=[0, 2, 1, 3])

    def merge(self, x):
        return self.op("Reshape", self.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def cache(self, layer, half, rows):
        names = [f"past_key_values.{layer}.{half}.{part}" for part in ("key", "value")]
        features = "features" if self.design.form == "grouped" else SIZE
        return [self.port(name, TensorProto.FLOAT, "batch", self.groups, rows, features) for name in names]

    def present(self, past, values):
        names = [name.replace("past_key_values", "present") for name in past]
        return [self.output(*pair, "batch", self.groups, "rows", SIZE) for pair in zip(names, values, strict=True)]

    def visible(self, past, tokens):
        """[batch, 1, tokens, total], and the distance from each query to each key."""
        start = self.dim(past, 2)
        total = self.op("Add", start, self.dim(tokens, 1))
        queries = self.op("Unsqueeze", self.op("Range", start, total, 1), [1])
        distance = self.op("Sub", queries, self.op("Range", 0, total, 1))
        seen = self.op("Unsqueeze", self.op("Cast", "attention_mask", to=TensorProto.BOOL), [1, 2])
        seen = self.op("And", seen, self.op("GreaterOrEqual", distance, 0 if self.design.causal else -POSITIONS))
        if self.design.window:
            seen = self.op("And", seen, self.op("Less", distance, self.design.window))
        return seen, self.op("Cast", distance, to=TensorProto.FLOAT)

    def bias(self, seen, distance):
        lowest = -np.inf if self.design.masking == "infinite" else LOWEST
        slopes = -(2.0 ** -np.arange(1, HEADS + 1)).reshape(HEADS, 1, 1)
        return self.op("Where", seen, self.op("Mul", distance, slopes) if self.design.alibi else 0.0, float(lowest))

    def repeat(self, x):
        sizes = [self.op("Unsqueeze", self.dim(x, axis), [0]) for axis in (0, 2)]
        wide = self.op("Concat", sizes[0], [self.groups, HEADS // self.groups], sizes[1], [SIZE], axis=0)
        spread = self.op("Expand", self.op("Unsqueeze", x, [2]), wide)
        return self.op("Reshape", spread, self.op("Concat", sizes[0], [HEADS], sizes[1], [SIZE], axis=0))

    def attend_plainly(self, q, k, v, seen, distance):
        design, shape = self.design, self.op("Shape", q)
        k, v, bias = self.repeat(k), self.repeat(v), self.bias(seen, distance)
        if design.masking == "flat":
            full = self.op("Concat", self.op("Shape", q, end=3), self.op("Shape", k, start=2, end=3), axis=0)
            flat = lambda x: self.op("Reshape", x, self.op("Concat", [-1], self.op("Shape", x, start=2), axis=0))  # noqa: E731
            q, k, v, bias = map(flat, (q, k, v, self.op("Expand", bias, full)))
        turned = self.op("Transpose", k, perm=[0, 2, 1] if design.masking == "flat" else [0, 1, 3, 2])
        scores = self.op("MatMul", self.op("Mul", q, 0.5), self.op("Div", turned, 2.0))
        if design.softcap:
            scores = self.op("Mul", self.op("Tanh", self.op("Div", scores, design.softcap)), design.softcap)
        scores = self.op("Where", seen, scores, LOWEST) if design.masking == "select" else self.op("Add", scores, bias)
        weights = self.op("Softmax", scores)
        if design.masking == "infinite":
            weights = self.op("Where", self.op("IsNaN", weights), 0.0, weights)
        return self.op("Reshape", self.op("MatMul", weights, v), shape)

    def rotate(self, x):
        if self.design.form != "plain":
            return self.op("RotaryEmbedding", x, *self.tables, "position_ids")
        places = self.op("Unsqueeze", self.op("Cast", "position_ids", to=TensorProto.FLOAT), [1, 3])
        angles = self.op("Mul", places, np.tile(self.rates, 2))
        low, high = self.multi("Split", 2, x, axis=3, num_outputs=2)
        turned = self.op("Mul", self.op("Concat", self.op("Neg", high), low, axis=3), self.op("Sin", angles))
        return self.op("Add", self.op("Mul", x, self.op("Cos", angles)), turned)

    def attend(self, x, layer):
        design = self.design
        is_windowed = design.slack is not None and layer % 2 == 0
        past = self.cache(layer, "window" if is_windowed else "decoder", "held" if is_windowed else "past")
        q, k, v = (self.project(x, heads * SIZE) for heads in (HEADS, self.groups, self.groups))
        softcap = {"softcap": design.softcap} if design.softcap else {}
        if design.form == "grouped":
            last = self.op("Sub", self.op("ReduceSum", "attention_mask", [1], keepdims=0), 1)
            lengths = [self.op("Cast", size, to=TensorProto.INT32) for size in (last, self.dim("attention_mask", 1))]
            shape = {"num_heads": HEADS, "kv_num_heads": self.groups, "local_window_size": design.window or -1}
            shape |= {"sliding_window_cache": 1} if is_windowed else {}
            operands = [q, k, v, *past, *lengths, *self.tables]
            y, *rows = self.multi("ms.GroupQueryAttention", 3, *operands, do_rotary=1, **shape, **softcap)
        elif design.form == "multihead":
            mask = self.op("Cast", "attention_mask", to=TensorProto.INT32)
            y, *rows = self.multi(
                "ms.MultiHeadAttention", 3, q, k, v, "", mask, "", *past, num_heads=HEADS, unidirectional=1
            )
        else:
            y, rows = self.attend_by_head(
                self.rotate(self.split(q)), self.rotate(self.split(k)), self.split(v), past, softcap
            )
        self.present(past, rows)
        return y

    def attend_by_head(self, q, k, v, past, softcap):
        form = self.design.form
        if form == "scatter":
            rows = [self.op("TensorScatter", *pair, "write_index") for pair in zip(past, (k, v), strict=True)]
            filled = self.op("Add", "write_index", self.dim("input_ids", 1))
            return self.merge(self.op("Attention", q, *rows, "", "", "", filled, is_causal=1, **softcap)), rows
        seen, distance = self.visible(past[0], "input_ids")
        if form == "standard":
            y, *rows = self.multi("Attention", 3, q, k, v, self.bias(seen, distance), *past, **softcap)
            return self.merge(y), rows
        rows = [self.op("Concat", *pair, axis=-2) for pair in zip(past, (k, v), strict=True)]
        if form == "joined":
            return self.merge(self.op("Attention", q, *rows, seen, **softcap)), rows
        return self.merge(self.attend_plainly(q, *rows, seen, distance)), rows

    def attend_to_source(self, x, layer):
        seen = self.op("Unsqueeze", self.op("Cast", "encoder_attention_mask", to=TensorProto.BOOL), [1, 2])
        q = self.split(self.project(x, WIDTH))
        return self.merge(self.attend_plainly(q, *self.cache(layer, "encoder", "source"), seen, None))

    def build(self):
        design = self.design
        self.rates = (1e4 ** -(np.arange(0, SIZE, 2) / SIZE)).astype(np.float32)
        self.tables = [self.constant(wave(np.outer(np.arange(POSITIONS), self.rates))) for wave in (np.cos, np.sin)]
        self.port("input_ids", TensorProto.INT64, "batch", "tokens")
        if design.form not in ("grouped", "multihead"):
            self.port("position_ids", TensorProto.INT64, "batch", "tokens")
        if design.form == "scatter":
            self.port("write_index", TensorProto.INT64, "batch")
        else:
            self.port("attention_mask", TensorProto.INT64, "batch", "total")
        if design.cross:
            self.port("encoder_attention_mask", TensorProto.INT64, "batch", "source")

        x = self.op("Gather", self.normal(WORDS, WIDTH), "input_ids")
        for layer in range(design.layers):
            x = self.op("Add", x, self.project(self.attend(self.norm(x), layer), WIDTH))
            if design.cross:
                x = self.op("Add", x, self.attend_to_source(self.norm(x), layer))
            x = self.op("Add", x, self.project(self.op("Gelu", self.project(self.norm(x), WIDTH)), WIDTH))
        if design.head == "last":
            x = self.op("Unsqueeze", self.op("Gather", x, self.op("Sub", self.dim(x, 1), 1), axis=1), [1])
        if design.head == "sum":
            x = self.op("Add", x, self.op("ReduceMean", x, [1]))
        self.output("logits", self.linear(self.norm(x), WIDTH, WORDS), "batch", "results", WORDS)
        return self._model(self.outputs[-1:] + self.outputs[:-1])


def decoder_model(design=None, **changes):
    return DecoderBuilder(design or Design(**changes)).build()


class Speaker:
    """A session and its caches. With a capacity, the past and the present are one buffer whose unused rows are NaN."""

    def __init__(self, session, batch, capacity=0, source=0):
        self.session, self.capacity, self.length = session, capacity, 0
        self.ports = {port.name: port for port in session.get_inputs()}
        self.mask, self.caches = np.ones((batch, 0), np.int64), {}
        # The first sequence's source is a third shorter.
        self.source_mask = (np.arange(source) < source - np.eye(batch, 1) * (source // 3)).astype(np.int64)
        for name, port in self.ports.items():
            if not name.startswith("past_key_values"):
                continue
            dtype = np.float16 if "float16" in port.type else np.float32
            shape = [batch, port.shape[1], capacity, port.shape[3] if isinstance(port.shape[3], int) else SIZE]
            self.caches[name] = np.full(shape, np.nan, dtype)
            if ".encoder." in name:
                rng = np.random.default_rng(list(name.encode()))
                self.caches[name] = rng.normal(size=(*shape[:2], source, shape[3])).astype(dtype)
        self.growing = [name for name in self.caches if ".encoder." not in name]

    def feed(self, tokens, mask):
        self.mask = np.concatenate([self.mask, mask], 1)
        batch, count = tokens.shape
        offered = {
            "input_ids": tokens,
            "attention_mask": self.mask,
            "position_ids": np.maximum(self.mask.cumsum(1) - 1, 0)[:, -count:],
            "cache_position": np.arange(self.length, self.length + count),
            "write_index": np.full(batch, self.length),
            "encoder_attention_mask": self.source_mask,
            "encoder_hidden_states": np.zeros((*self.source_mask.shape, WIDTH), np.float32),
            "use_cache_branch": np.array([True]),
        }
        self.length += count
        return {name: np.ascontiguousarray(value) for name, value in offered.items() if name in self.ports}

    def step(self, tokens, mask):
        feed, presents = self.feed(tokens, mask), [name.replace("past_key_values", "present") for name in self.growing]
        if not self.capacity:
            logits, *rows = self.session.run(["logits", *presents], feed | self.caches)
            self.caches |= dict(zip(self.growing, rows, strict=True))
            return logits
        binding = self.session.io_binding()
        binding.bind_output("logits")
        for name, value in (feed | self.caches).items():
            binding.bind_input(name, "cpu", 0, value.dtype, value.shape, value.ctypes.data)
        for name, present in zip(self.growing, presents, strict=True):
            rows = self.caches[name]
            binding.bind_output(present, "cpu", 0, rows.dtype, rows.shape, rows.ctypes.data)
        self.session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy().copy()

    def rows(self):
        """Those of real tokens, of each cache that grows."""
        return [self.caches[name][:, :, : self.length].swapaxes(1, 2)[self.mask > 0] for name in self.growing]

    def edit(self):
        """Changes old rows and no address, which an engine that trusts its own copy would miss."""
        for name in self.caches:
            if name.endswith("value"):
                self.caches[name][:, :, 1 : self.length - 1] *= -1

    def reorder(self, order):
        self.mask = self.mask[order]
        for name in self.growing:
            self.caches[name][...] = self.caches[name][order]

    def rewind(self, count):
        self.length -= count
        self.mask = self.mask[:, : self.length]
        for name in self.growing:
            if self.capacity:
                self.caches[name][:, :, self.length :] = np.nan
            else:
                self.caches[name] = self.caches[name][:, :, : self.length].copy()


class Conversation:
    """Gives the same tokens to a session of ours and to ONNX Runtime's, each with its own caches, and compares them.

    `ours` is another model for our session, such as a context model.
    """

    def __init__(self, model, backend, options=None, *, batch=1, capacity=0, source=0, ours=None, **arguments):
        self.folder = tempfile.TemporaryDirectory()
        self.batch, self.rng, self.tolerance = batch, np.random.default_rng(0), TOLERANCE[backend]
        self.path = Path(self.folder.name, "report.json")
        options = {"report_path": self.path} | (options or {})
        self.ours = Speaker(open_session(ours or model, backend, options, **arguments), batch, capacity, source)
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = 1
        data = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        theirs = ort.InferenceSession(data, settings, providers=["CPUExecutionProvider"])
        self.theirs = Speaker(theirs, batch, capacity, source)

    def say(self, count, padding=0):
        """Reads `count` tokens. The first sequence's are padded on the left."""
        tokens = self.rng.integers(3, WORDS, (self.batch, count))
        mask = (np.arange(count) >= np.eye(self.batch, 1) * padding).astype(np.int64)
        # ONNX Runtime's Attention does not keep NaN in the unused rows out of its result.
        for rows in self.theirs.caches.values():
            rows[np.isnan(rows)] = 0
        self.logits = [speaker.step(tokens, mask) for speaker in (self.ours, self.theirs)]
        real = mask[:, -self.logits[1].shape[1] :] > 0
        assert self.logits[0].shape == self.logits[1].shape
        assert_close([self.logits[0][real]], [self.logits[1][real]], self.tolerance)
        assert_close(self.ours.rows(), self.theirs.rows(), self.tolerance)

    def change(self, how, *arguments):
        for speaker in (self.ours, self.theirs):
            how(speaker, *arguments)

    def run_through(self, prompt=9, padding=0, reply=3):
        """A prompt, some tokens and a reply, and then a token after each change that a caller may make to the cache."""
        self.say(prompt, padding)
        for _ in range(3):
            self.say(1)
        if reply:
            self.say(reply)
        for how, *arguments in [(Speaker.edit,), (Speaker.rewind, 2), (Speaker.reorder, np.arange(self.batch)[::-1])]:
            self.change(how, *arguments)
            self.say(1)
        return self

    def close(self):
        """Ends our session. `graphs` then names what was compiled, as in 'a token and a cache of up to 512'."""
        del self.ours
        self.report = json.loads(self.path.read_text(encoding="utf-8"))
        self.graphs = [graph["name"].partition("' (")[2][:-1] or "by shape" for graph in self.report["graphs"]]
        self.share = self.report["summary"]["npu_share"]
        self.folder.cleanup()
        return self
