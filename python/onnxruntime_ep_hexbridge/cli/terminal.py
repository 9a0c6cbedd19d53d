"""What a command prints. Results go to standard output; progress, notes and errors go to standard error.

Nothing here reads markup, and control characters are spelled out, so a model's names stay text.
"""

import contextlib
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from onnxruntime_ep_hexbridge._text import json_text

# Exit codes.
ALL_IS_WELL = 0
ANSWER_IS_NO = 1
USAGE_ERROR = 2
RUN_ERROR = 3

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_errors = Console(stderr=True, soft_wrap=True)


def plain(text: object, style: str = "") -> Text:
    """Text that rich prints literally, with control characters as escapes."""
    return Text(_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text)), style)


def say(text: object = "", style: str = "") -> None:
    """Prints a line of the result."""
    Console(soft_wrap=True).print(plain(text, style))


def say_labeled(label: str, style: str, text: object) -> None:
    """Prints an indented line of the result, with the text wrapped beside its label."""
    console = Console()
    if not console.is_terminal:
        console.print(Text.assemble(plain(f"  {label:<9}", style), plain(text)), soft_wrap=True)
        return
    row = Table.grid(Column(width=11), Column(overflow="fold"))
    row.add_row(plain(f"  {label}", style), plain(text))
    console.print(row)


def note(text: object) -> None:
    """Prints a warning or an assumption, on standard error."""
    _errors.print(plain(text, "yellow"))


def print_error(text: str) -> None:
    _errors.print(plain(text, "red"))


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table. A column whose name starts with '>' is aligned to the right."""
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


def option_text(key: str, value: str) -> str:
    """A provider option as it would be typed after a command, quoted for the shell."""
    word = f"{key}={value}"
    # Windows' command prompt knows only double quotes.
    if sys.platform == "win32" and shlex.quote(word) != word:
        return '-O "{}"'.format(word.replace('"', '""'))
    return f"-O {shlex.quote(word)}"
