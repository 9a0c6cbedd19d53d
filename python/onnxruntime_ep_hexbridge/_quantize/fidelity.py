"""How close a model's outputs are to the float model's, as a signal to noise ratio."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onnxruntime_ep_hexbridge._errors import HexbridgeError, UsageError
from onnxruntime_ep_hexbridge._notices import ShowText, ignore
from onnxruntime_ep_hexbridge._quantize.graph import Graph
from onnxruntime_ep_hexbridge._quantize.running import running
from onnxruntime_ep_hexbridge._quantize.samples import Sample, load_arrays, token_flags
from onnxruntime_ep_hexbridge._quantize.storage import with_outputs
from onnxruntime_ep_hexbridge._results.quantize import Fidelity
from onnxruntime_ep_hexbridge._runner.sessions import Array, Feed, save_arrays

# A last axis of at least this many values may hold logits, whose common offset would flatter.
FEWEST_CLASSES = 8


def decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return math.inf
    return 10 * math.log10(signal / noise) if signal > 0 and noise < math.inf else -math.inf


def energies(got: Array | None, expected: Array, tokens: Array | None) -> Array:
    """[[signal, noise], [signal, noise]]: of the values as they are, and with each row centred if it may be logits.

    Padding is left out. An element that is not a float counts as one of signal, and as one of noise if it differs.
    """
    if got is None or got.shape != expected.shape:
        return np.array([[1, math.inf]] * 2)
    may_be_logits = 1 <= expected.ndim <= 3 and expected.shape[-1] >= FEWEST_CLASSES
    if tokens is not None and expected.shape[:2] == tokens.shape:
        got, expected = got[tokens], expected[tokens]
        may_be_logits &= expected.shape[-1] >= FEWEST_CLASSES
    if expected.dtype.kind != "f":
        return np.array([[expected.size, np.sum(got != expected)]] * 2, float)
    # A logit that the model forbids is minus infinity on both sides.
    is_forbidden = (expected == got) & (np.abs(expected) >= min(1e30, float(np.finfo(expected.dtype).max)))
    with np.errstate(all="ignore"):
        pair = [np.where(is_forbidden, 0, x) for x in (expected.astype(float), got.astype(float) - expected)]
        centred = [x - x.mean(-1, keepdims=True) for x in pair] if may_be_logits and expected.size else pair
        return np.nan_to_num(
            [[np.square(x).sum() for x in both] for both in (pair, centred)], nan=math.inf, posinf=math.inf
        )


def _worse_db(sums: Array) -> float:
    """Rows that are flat have no centred signal, and are judged as they are."""
    (signal, noise), (centred_signal, centred_noise) = sums.tolist()
    centred = decibels(centred_signal, centred_noise) if centred_signal > 1e-12 * signal else math.inf
    return min(decibels(signal, noise), centred)


def _output_of(name: str, outputs: Sequence[str]) -> str:
    """The arrays of a sequence or a map are named `output[key]`."""
    return name if name in outputs else next(output for output in outputs if name.startswith(f"{output}["))


class Judge:
    """Holds, in files, what the original model gives for the samples that were set aside."""

    def __init__(self, original: Graph, samples: Sequence[Sample], folder: Path) -> None:
        self._samples, self._folder, self._outputs = samples, folder, original.outputs
        with running(original, folder) as run:
            for sample in samples:
                outputs = sample.through(run)
                for name, array in outputs.items():
                    if array.dtype.kind == "f" and np.isnan(array).any():
                        raise UsageError(f"the float model itself gives NaN in {name} on {sample.label}")
                save_arrays(self._answers(sample), outputs)

    @staticmethod
    def _answers(sample: Sample) -> Path:
        return sample.file.with_suffix(".answers.npz")

    def fidelity(self, graph: Graph, update: ShowText = ignore, most: int | None = None) -> Fidelity:
        """That of the graph on the samples, or on the first `most` of them."""
        sums: defaultdict[str, Array] = defaultdict(lambda: np.zeros((2, 2)))
        worst, remark, samples = math.inf, "", self._samples[:most]
        with running(graph, self._folder) as run:
            for number, sample in enumerate(samples, 1):
                update(f"{number} of {len(samples)}")
                feed, own = sample.load(), defaultdict[str, Array](lambda: np.zeros((2, 2)))
                try:
                    got = run(feed)
                except HexbridgeError as error:
                    return Fidelity(-math.inf, -math.inf, {}, f"it fails on {sample.label}: {error}")
                for name, expected in load_arrays(self._answers(sample)).items():
                    if name not in got or got[name].shape != expected.shape:
                        remark = remark or f"{name} gets another shape on {sample.label}"
                    own[_output_of(name, self._outputs)] += energies(got.get(name), expected, token_flags(feed))
                for name, found in own.items():
                    sums[name] += found
                    worst = min(worst, _worse_db(found))
        outputs = {name: _worse_db(found) for name, found in sums.items()}
        return Fidelity(min(outputs.values(), default=math.inf), worst, outputs, remark)


class Depths:
    """Holds some inner tensors of the float graph on one sample, to compare those of the same names with."""

    def __init__(self, prepared: Graph, names: Sequence[str], sample: Sample, folder: Path) -> None:
        self._names, self._sample, self._folder = names, sample, folder
        save_arrays(folder / "depths.npz", self._values(prepared))

    def _values(self, graph: Graph) -> Feed:
        if not self._names:
            return {}
        with running(with_outputs(graph, self._names), self._folder) as run:
            return self._sample.through(run)

    def decibels(self, graph: Graph) -> list[float]:
        got, tokens = self._values(graph), token_flags(self._sample.load())
        with np.load(self._folder / "depths.npz") as expected:
            return [decibels(*energies(got[name], expected[name], tokens)[0]) for name in self._names]
