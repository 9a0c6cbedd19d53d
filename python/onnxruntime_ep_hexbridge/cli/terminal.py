"""What a command prints. Results go to standard output; progress, notes and errors go to standard error.

Nothing here reads markup, and control characters are spelled out, so a model's names stay text.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from onnxruntime_ep_hexbridge._notices import ShowText, as_lines
from onnxruntime_ep_hexbridge._results.document import Document, Labeled, Line, Result
from onnxruntime_ep_hexbridge._text import json_text, printable

# Exit codes.
ALL_IS_WELL = 0
ANSWER_IS_NO = 1
USAGE_ERROR = 2
RUN_ERROR = 3

_errors = Console(stderr=True, soft_wrap=True)


def plain(text: object, style: str = "") -> Text:
    """Text that rich prints literally, with control characters as escapes."""
    return Text(printable(text), style)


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
def progress(text: str) -> Iterator[ShowText]:
    """Shows what is going on, and yields a function that changes the text. Off a terminal, each text is a line."""
    if not _errors.is_terminal:
        with as_lines(lambda line: _errors.print(plain(line)))(text) as update:
            yield update
        return
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=_errors, transient=True, redirect_stdout=False) as display:
        task = display.add_task(plain(text).plain)
        yield lambda later: display.update(task, description=plain(later).plain)


def show(result: Result, as_json: bool) -> None:
    """Prints a result of the library."""
    if as_json:
        print_json(result.as_json())
        return
    result.describe(out := Document())
    for block in out.blocks:
        if isinstance(block, Line):
            say(block.text, block.style)
        elif isinstance(block, Labeled):
            say_labeled(block.label, "", block.text)
        else:
            print_table(block.title, block.columns, block.rows)
