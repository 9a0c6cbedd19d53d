"""A result as a person reads it: lines and tables, which a terminal, a string and a notebook each show their way."""

import abc
import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnxruntime_ep_hexbridge._text import printable

# A style is any of these words, which are rich's too. The colours are legible on a light page and on a dark one.
_CSS = {
    "bold": "font-weight:bold",
    "red": "color:#d43",
    "green": "color:#393",
    "yellow": "color:#b80",
    "cyan": "color:#28b",
}


def _escaped(text: str) -> str:
    # A notebook would take what lies between two dollar signs for a formula.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


@dataclass
class Line:
    text: str
    style: str = ""

    def as_text(self) -> str:
        return printable(self.text)

    def as_html(self) -> str:
        style = ";".join(["white-space:pre-wrap;min-height:1em", *(_CSS[word] for word in self.style.split())])
        return f'<div style="{style}">{_escaped(self.text)}</div>'


@dataclass
class Labeled:
    """An indented line, whose text wraps beside its label."""

    label: str
    text: str

    def as_text(self) -> str:
        return printable(f"  {self.label:<9}{self.text}")

    def as_html(self) -> str:
        label = f'<span style="flex:0 0 9ch;margin-left:2ch;opacity:.7">{_escaped(self.label)}</span>'
        return f'<div style="display:flex">{label}<span>{_escaped(self.text)}</span></div>'


@dataclass
class Table:
    """A column whose name starts with '>' is aligned to the right."""

    title: str
    columns: Sequence[str]
    rows: list[list[str]]

    def as_text(self) -> str:
        cells = [[name.removeprefix(">") for name in self.columns], *(list(map(printable, row)) for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        forms = [f"{'>' if name[:1] == '>' else '<'}{width}" for name, width in zip(self.columns, widths, strict=True)]
        lines = ["  ".join(map(format, row, forms)).rstrip() for row in cells]
        return "\n".join(["", *filter(None, [printable(self.title)]), *lines])

    def as_html(self) -> str:
        sides = ["right" if name[:1] == ">" else "left" for name in self.columns]

        def row(tag: str, cells: Iterable[str]) -> str:
            pairs = zip(sides, map(_escaped, cells), strict=True)
            return (
                "<tr>" + "".join(f'<{tag} style="text-align:{side}">{text}</{tag}>' for side, text in pairs) + "</tr>"
            )

        title = Line(f"\n{self.title}", "bold").as_html() if self.title else ""
        head = row("th", (name.removeprefix(">") for name in self.columns))
        return f"{title}<table>{head}{''.join(row('td', cells) for cells in self.rows)}</table>"


@dataclass
class Document:
    blocks: list[Line | Labeled | Table] = field(default_factory=list)

    def say(self, text: str = "", style: str = "") -> None:
        self.blocks.append(Line(text, style))

    def say_labeled(self, label: str, text: str) -> None:
        self.blocks.append(Labeled(label, text))

    def add_table(self, title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.blocks.append(Table(title, columns, [list(map(str, row)) for row in rows]))


class Result(abc.ABC):
    """What a tool returns. It prints as its command does. A dataclass that derives from it needs `repr=False`."""

    @abc.abstractmethod
    def as_json(self) -> dict[str, Any]:
        """What the command prints with --json."""

    @abc.abstractmethod
    def describe(self, out: Document) -> None:
        """Adds what the command prints without --json."""

    def _blocks(self) -> list[Line | Labeled | Table]:
        self.describe(out := Document())
        return out.blocks

    def __repr__(self) -> str:
        return "\n".join(block.as_text() for block in self._blocks())

    def _repr_html_(self) -> str:
        return f'<div style="font-family:monospace">{"".join(block.as_html() for block in self._blocks())}</div>'
