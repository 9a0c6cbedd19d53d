"""Make the cheapest quantised model that is still close to the float one.

It tries w8a8, w8a16 and float, judges each on a quarter of the samples that it sets aside, prices those that pass with
the NPU's compiler, and keeps the one that is predicted to be fastest. If that is float, or none passes, it writes
nothing and exits with 1.

examples:
  hexbridge quantize model.onnx --samples samples --min-db 25 -o small.onnx
  hexbridge quantize model.onnx --samples samples --soc QCS6490
  hexbridge quantize decoder.onnx --weights-only int4 -o decoder_int4.onnx
"""

import argparse

from onnxruntime_ep_hexbridge import quantize
from onnxruntime_ep_hexbridge._api.quantize import DEFAULT_MIN_DB
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import add_model_argument, add_output_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_output_arguments(parser, "the quantised model (default: MODEL_qdq.onnx, or such as MODEL_int4.onnx)")
    parser.add_argument(
        "--samples", metavar="FOLDER", help="32 or more real inputs: .npz or .npy files, or folders of ONNX test data"
    )
    parser.add_argument(
        "--min-db",
        type=float,
        metavar="DB",
        help=f"the least signal to noise ratio of each output; 20 is an error of a tenth (default: {DEFAULT_MIN_DB})",
    )
    parser.add_argument(
        "--precision", action="append", metavar="w8a8|w8a16|float", help="try only these; may be repeated"
    )
    parser.add_argument(
        "--weights-only", metavar="int4|int8", help="write block weights under float activations, with no samples"
    )
    group = parser.add_argument_group("the NPU that prices the candidates")
    group.add_argument("--soc", action="append", default=[], metavar="CHIP", help='such as "X Elite" or QCS6490')
    group.add_argument("--backend-path", metavar="LIBRARY", help="Qualcomm's HTP library")
    group.add_argument(
        "-O",
        "--option",
        dest="options",
        action="append",
        metavar="KEY=VALUE",
        help="a provider option; may be repeated",
    )


def run(arguments: argparse.Namespace) -> int:
    keywords = "samples", "min_db", "precision", "weights_only", "force", "soc", "backend_path", "options"
    result = quantize(arguments.model, arguments.output, **{name: getattr(arguments, name) for name in keywords})
    terminal.show(result, arguments.json)
    return terminal.ALL_IS_WELL if result.path else terminal.ANSWER_IS_NO
