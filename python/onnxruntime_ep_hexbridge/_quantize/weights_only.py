"""The steps of --weights-only."""

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import progress
from onnxruntime_ep_hexbridge._quantize.blocks import BLOCK, pack_weights
from onnxruntime_ep_hexbridge._quantize.fidelity import Judge
from onnxruntime_ep_hexbridge._quantize.originals import expect_float, read_original
from onnxruntime_ep_hexbridge._quantize.output import QuantizedOutput
from onnxruntime_ep_hexbridge._quantize.pricing import named_chip
from onnxruntime_ep_hexbridge._quantize.samples import SampleSource, read_samples
from onnxruntime_ep_hexbridge._results.quantize import BlockWeights, Candidate, QuantizeResult
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import weights_folder

WEIGHT_BITS = {"int4": 4, "int8": 8}


def quantize_weights(
    model: Model,
    kind: str,
    source: SampleSource | None,
    min_db: float | None,
    config: SessionConfig,
    output: QuantizedOutput,
) -> QuantizeResult:
    """Samples only judge the result, which is written unless it misses `min_db`."""
    expect_float(model)
    if (chip := named_chip(config)) and not chip.has_fp16:
        raise UsageError(
            f"block weights need float activations, and {chip.name} has no floats. Leave out --weights-only."
        )
    output.expect_free(output.path)
    with weights_folder() as folder, progress(f"Reading {model.name}") as update:
        samples = None if source is None else read_samples(model, source, folder, update, calibrates=False)
        output = output.sparing(samples.files if samples else [])
        graph = read_original(model, samples.ranges if samples else ())
        judge = Judge(graph, samples.set_aside, folder) if samples else None
        layers, left = pack_weights(graph, WEIGHT_BITS[kind], update)
        if not layers:
            raise UsageError(
                f"{model.name} has no MatMul or Gemm with constant float weights of {BLOCK} rows or more, and "
                "--weights-only packs nothing else. Give --samples in its place."
            )
        fidelity = judge.fidelity(graph, lambda rest: update(f"Judging on sample {rest}")) if judge else None
        passes = fidelity is None or min_db is None or fidelity.db >= min_db
        result = QuantizeResult(
            candidates=[Candidate(kind, fidelity, passes)],
            chosen=kind if passes else None,
            min_db=min_db,
            chip=chip,
            judged_on=len(samples.set_aside) if samples else 0,
            blocks=BlockWeights(layers, BLOCK, dict(left.most_common())),
        )
        if passes:
            update(f"Writing {output.path}")
            result.files, result.path = output.write(graph), output.path
        return result
