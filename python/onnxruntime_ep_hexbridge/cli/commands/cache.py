"""List or remove the compiled graphs and OpenCL kernels that Hexbridge keeps. No other file is touched.

examples:
  hexbridge cache list
  hexbridge cache clear --cache-dir build/cache
"""

import argparse
import os
from dataclasses import asdict

from onnxruntime_ep_hexbridge._text import count, size_text
from onnxruntime_ep_hexbridge._tools.cache import clear_cache, list_cache
from onnxruntime_ep_hexbridge.cli import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", type=str.lower, choices=["list", "clear"])
    parser.add_argument(
        "--cache-dir",
        type=os.path.expanduser,
        metavar="FOLDER",
        help="(default: HEXBRIDGE_CACHE_DIR, else the user's cache folder)",
    )


def _age(seconds: int) -> str:
    for unit, length in ("day", 86400), ("hour", 3600), ("minute", 60):
        if seconds >= length:
            return f"{count(seconds // length, unit)} ago"
    return "just now"


def run(arguments: argparse.Namespace) -> int:
    cache = (clear_cache if arguments.action == "clear" else list_cache)(arguments.cache_dir)
    entries = cache.entries
    if arguments.json:
        terminal.print_json(asdict(cache))
        return terminal.ALL_IS_WELL
    if cache.folder is None:
        terminal.say("The cache is off.")
        return terminal.ALL_IS_WELL
    amount = f"{count(len(entries), 'file')}, {size_text(cache.bytes)}"
    if arguments.action == "clear":
        terminal.say(f"Removed {amount}, from {cache.folder}.")
        return terminal.ALL_IS_WELL
    terminal.say(f"{cache.folder} holds {amount}.")
    rows = [(entry.bytes, entry.unused_s, entry.label) for entry in entries if entry.kind != "kernel"]
    if kernels := [entry for entry in entries if entry.kind == "kernel"]:
        size = sum(kernel.bytes for kernel in kernels)
        rows.append((size, kernels[0].unused_s, count(len(kernels), "OpenCL kernel")))
    if rows:
        cells = [(size_text(size), _age(idle), label) for size, idle, label in rows]
        terminal.print_table("", [">Size", ">Last used", "What"], cells)
    return terminal.ALL_IS_WELL
