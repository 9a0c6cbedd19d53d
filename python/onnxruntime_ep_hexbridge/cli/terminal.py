"""What a command prints. Results go to standard output; progress, notes and errors go to standard error.

Nothing here reads markup, and control characters are spelled out, so a model's names stay text.
"""

import argparse
import contextlib
import json
import math
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

ALL_IS_WELL = 0
ANSWER_IS_NO = 1

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_errors = Console(stderr=True, soft_wrap=True)


class RunError(Exception):
    """The model failed to compile or to run. The text is all that the user sees."""

    exit_code = 3


class UsageError(RunError):
    """The command, or a file that it names, cannot be right."""

    exit_code = 2


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text)), style)


def say(text: object = "", style: str = "") -> None:
    Console(soft_wrap=True).print(plain(text, style))


def say_labeled(label: str, style: str, text: object) -> None:
    console = Console()
    if not console.is_terminal:
        console.print(Text.assemble(plain(f"  {label:<9}", style), plain(text)), soft_wrap=True)
        return
    row = Table.grid(Column(width=11), Column(overflow="fold"))
    row.add_row(plain(f"  {label}", style), plain(text))
    console.print(row)


def note(text: object) -> None:
    _errors.print(plain(text, "yellow"))


def complain(arguments: argparse.Namespace, error: RunError) -> int:
    _errors.print(plain(f"hexbridge {arguments.command}: {error}", "red"))
    if arguments.json:
        print_json({"error": str(error), "exit_code": error.exit_code})
    return error.exit_code


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose name starts with '>' is aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        is_figure = column.startswith(">")
        heading = plain(column.removeprefix(">"))
        table.add_column(heading, justify="right" if is_figure else "left", no_wrap=is_figure, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    say()
    if title:
        say(title, "bold")
    console.print(table)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def json_text(result: object) -> str:
    """JSON has no NaN or infinity, so they become the strings "nan", "inf" and "-inf"."""
    return json.dumps(_finite(result), indent=1, default=str) + "\n"


def print_json(result: object) -> None:
    print(json_text(result), end="")


@contextlib.contextmanager
def progress(text: str) -> Iterator[Callable[[str], None]]:
    """Shows what is going on, and yields a function that changes the text. Off a terminal, each text is a line."""
    if not _errors.is_terminal:
        _errors.print(plain(text))
        yield lambda later: _errors.print(plain(later))
        return
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=_errors, transient=True, redirect_stdout=False) as display:
        task = display.add_task(plain(text).plain)
        yield lambda later: display.update(task, description=plain(later).plain)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Sequence[str], limit: int) -> str:
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def size_text(size: float) -> str:
    for unit, scale in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def time_text(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} us"


def shape_text(shape: Sequence[object]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def option_text(key: str, value: str) -> str:
    """As it would be typed after a command."""
    return f"-O {shlex.quote(f'{key}={value}')}"


def positive(text: str) -> int:
    """An argument's type."""
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def real(text: str) -> float:
    """An argument's type."""
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
