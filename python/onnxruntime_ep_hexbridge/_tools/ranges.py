"""What the values inside a model do on given inputs: whether they pass fp16, and whether a quantiser clips them."""

from dataclasses import dataclass

from onnxruntime_ep_hexbridge._model.compare import FP16_MAX, clipping, magnitude
from onnxruntime_ep_hexbridge._model.edit import ModelWithInputs
from onnxruntime_ep_hexbridge._model.layers import QUANTIZE, Layer, quantizer_range, quantizers
from onnxruntime_ep_hexbridge._runner.sessions import Feed

# Calibration cuts off a few outliers on purpose. Clipping counts once this many values lose this much.
CLIPPED_SHARE, CLIPPED_LOSS = 0.01, 0.25


@dataclass
class Range:
    largest: float  # among the layer's float inputs and outputs
    clipped: str = ""  # how its quantiser clips, in words; empty unless it clips badly

    @property
    def exceeds_fp16(self) -> bool:
        return self.largest > FP16_MAX


def measure_ranges(case: ModelWithInputs, window: list[Layer], arrays: set[str]) -> tuple[list[Range], Feed]:
    """Runs the layers on the CPU provider. Returns a Range for each, and the values of their inputs and outputs."""
    known = quantizers(case)
    names = [name for layer in window for name in (*layer.inputs, *layer.outputs) if name in arrays]
    names += [layer.last.input[0] for layer in window if layer.last.op_type == QUANTIZE]
    values = case.feed | case.exposing(names).reference()
    ranges = []
    for layer in window:
        found = Range(max(magnitude(values[name]) for name in (*layer.inputs, *layer.outputs) if name in values))
        if layer.last.op_type == QUANTIZE and layer.outputs[0] in known:
            real = values[layer.last.input[0]]
            low, high = quantizer_range(*known[layer.outputs[0]], values[layer.outputs[0]].dtype)
            share, loss = clipping(real, low, high)
            if share >= CLIPPED_SHARE and loss >= CLIPPED_LOSS:
                found.clipped = (
                    f"Its quantiser holds {low:.3g} to {high:.3g}, but {share:.0%} of its values lie outside, "
                    f"as far as {magnitude(real):.3g}."
                )
        ranges.append(found)
    return ranges, values
