"""The flags that several commands share. It imports neither NumPy nor ONNX, which the doctor must work without."""

import argparse
import contextlib
import math
import os
from pathlib import Path

from onnxruntime_ep_hexbridge import EP_NAME
from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._notices import note
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.native import option_kinds, read_chips


def positive(text: str) -> int:
    """Parses a whole number above 0, for argparse."""
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def real(text: str) -> float:
    """Parses a finite number above 0, for argparse."""
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx file, a folder with one, or OWNER/NAME[:FILE] on the Hugging Face hub")


def add_shape_argument(parser: argparse._ActionsContainer, repeats: str = "may be repeated") -> None:
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1x128",
        help=f"the shape of an input, or the size of a named dimension; {repeats}",
    )


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("inputs (those that no file gives are seeded noise)")
    group.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="an .npy, .npz or .pb file, or an ONNX test-data folder; may be repeated",
    )
    add_shape_argument(group)
    group.add_argument("--seed", type=int, default=0, help="of the noise (default: 0)")


def add_output_arguments(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("-o", "--output", type=lambda text: Path(text).expanduser(), metavar="FILE", help=meaning)
    parser.add_argument("-f", "--force", action="store_true", help="replace files that exist")


def add_tolerance_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tolerance", type=real, help="(default: 0.001 for fp32, 0.02 for fp16, 0.05 for a quantised model)"
    )


def add_session_arguments(parser: argparse.ArgumentParser, default: str = "a real NPU, else cpu") -> None:
    group = parser.add_argument_group("backend")
    group.add_argument(
        "-b",
        "--backend",
        type=lambda text: text.strip().lower(),
        choices=["cpu", "gpu", "htp", "npu"],
        help=f"htp and npu are the NPU, which x86 emulates (default: {default})",
    )
    group.add_argument("--backend-path", metavar="LIBRARY", help="a QNN backend's library")
    group.add_argument(
        "--soc", action="append", default=[], metavar="CHIP", help='such as "X Elite", X1P-42-100, SM8650, 57 or v75'
    )
    group.add_argument(
        "-O",
        "--option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a provider option or a session key; may be repeated",
    )
    group.add_argument(
        "--no-optimise",
        "--no-optimize",
        dest="no_optimize",
        action="store_true",
        help="turn ONNX Runtime's optimiser off",
    )
    group.add_argument("--threads", type=positive, default=0, metavar="N", help="(default: one for each core)")


def tell_of_chips(text: str | None) -> None:
    """Checks a value of --soc, and says which chip it gives if it could mean another."""
    if text and text.strip() not in ("", "0") and (ambiguity := read_chips(text)[1]):
        note(ambiguity)


def config_from(arguments: argparse.Namespace, default_backend: str = "") -> SessionConfig:
    """Reads the flags of `add_session_arguments`. `default_backend` applies if no flag or option implies one."""
    flags = {"backend_type": arguments.backend, "backend_path": arguments.backend_path}
    options = {key: value for key, value in (flags | {"soc_model": ",".join(arguments.soc)}).items() if value}
    for item in arguments.option:
        key, mark, value = item.partition("=")
        key = key.strip().lower().removeprefix(f"ep.{EP_NAME.lower()}.")
        if not mark or not key:
            raise UsageError(f"--option cannot be {item!r}: it takes KEY=VALUE")
        if value.strip().startswith("~") and option_kinds().get(key) == "path":
            value = os.path.expanduser(value.strip())
        if key == "keep_on_cpu" and key in options:
            options[key] += f",{value}"
        elif options.setdefault(key, value) != value:
            raise UsageError(f"{key} is given twice, as {options[key]!r} and as {value!r}")
    tell_of_chips(",".join(arguments.soc))
    backend = "htp" if options.keys() & {"soc_model", "htp_arch"} else default_backend
    if backend and not options.keys() & flags.keys():
        options["backend_type"] = backend
    return SessionConfig(options, not arguments.no_optimize, arguments.threads)
