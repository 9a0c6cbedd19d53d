"""The flags that several commands share. It imports neither NumPy nor ONNX, which the doctor must work without."""

import argparse
import contextlib
import math
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._choices import BACKENDS
from onnxruntime_ep_hexbridge._runner.config import SessionConfig, session_config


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


class _OnlyOne(argparse.Action):
    """Stores a value, and refuses another, which argparse would let win without a word."""

    def __call__(
        self, parser: argparse.ArgumentParser, found: argparse.Namespace, value: Any, flag: Any = None
    ) -> None:
        if (earlier := getattr(found, self.dest)) not in (None, value):
            parser.error(f"{flag} is given twice, as {earlier} and as {value}. It takes one.")
        setattr(found, self.dest, value)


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


def add_backend_arguments(parser: argparse.ArgumentParser, default: str) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("backend")
    group.add_argument(
        "-b",
        "--backend",
        action=_OnlyOne,
        type=lambda text: text.strip().lower(),
        choices=BACKENDS,
        help=f"htp and npu are the NPU, which x86 emulates (default: {default})",
    )
    group.add_argument("--backend-path", action=_OnlyOne, metavar="LIBRARY", help="a QNN backend's library")
    group.add_argument(
        "--soc", action="append", default=[], metavar="CHIP", help='such as "X Elite", X1P-42-100, SM8650, 57 or v75'
    )
    group.add_argument(
        "-O",
        "--option",
        dest="options",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a provider option or a session key; may be repeated",
    )
    return group


def add_session_arguments(parser: argparse.ArgumentParser, default: str = "a real NPU, else cpu") -> None:
    group = add_backend_arguments(parser, default)
    group.add_argument(
        "--no-optimise",
        "--no-optimize",
        dest="no_optimize",
        action="store_true",
        help="turn ONNX Runtime's optimiser off",
    )
    group.add_argument("--threads", type=positive, default=0, metavar="N", help="(default: one for each core)")


def input_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_input_arguments`, as the library's keywords."""
    return {"inputs": arguments.input, "shapes": arguments.shape, "seed": arguments.seed}


def backend_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_backend_arguments`, as the library's keywords."""
    return {name: getattr(arguments, name) for name in ("backend", "backend_path", "soc", "options")}


def session_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_session_arguments`, as the library's keywords."""
    return backend_keywords(arguments) | {"optimize": not arguments.no_optimize, "threads": arguments.threads}


def config_from(arguments: argparse.Namespace, default_backend: str = "") -> SessionConfig:
    """Reads the flags of `add_session_arguments`. `default_backend` applies if no flag or option implies one."""
    config = session_config(**session_keywords(arguments))
    return config.defaulting_to(default_backend) if default_backend else config
