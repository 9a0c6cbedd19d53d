"""Taking folders' names out of text that will be shared, since they often name a person, a client or a project."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

FOLDER = "<folder>"
_LEADING_FOLDERS = re.compile(rf"(?:{FOLDER}|(?<![\w.])(?:[A-Za-z]:)?)(?:[\\/][^\\/\s]+)*[\\/](?=[^\\/\s])")


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def without_home(value: Any) -> Any:
    """JSON data with the home folder as ~."""
    home = Path.home()
    if home == home.parent:
        return value
    return _each_text(value, lambda text: text.replace(str(home), "~").replace(home.as_posix(), "~"))


def without_folders(value: Any, known: Iterable[str | Path]) -> Any:
    """JSON data in which each path is cut to its file's name.

    Text does not show where a relative path starts or one with spaces ends, so the `known` folders go first, whole.
    """
    folders = {spelling for folder in map(Path, known) if folder.name for spelling in (str(folder), folder.as_posix())}
    longest_first = "|".join(map(re.escape, sorted(folders | {FOLDER}, key=len, reverse=True)))
    whole_folder = re.compile(rf"(?<![\w/\\])(?:{longest_first})(?![\w-])")
    return _each_text(value, lambda text: _LEADING_FOLDERS.sub(f"{FOLDER}/", whole_folder.sub(FOLDER, text)))
