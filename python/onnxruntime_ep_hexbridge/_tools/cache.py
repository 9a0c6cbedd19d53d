"""Listing and clearing the cache of compiled graphs and OpenCL kernels. The native tool does the work."""

from dataclasses import dataclass
from typing import Literal

from onnxruntime_ep_hexbridge._runner.native import call_native_tool


@dataclass
class CacheEntry:
    file: str
    kind: Literal["graph", "checks", "kernel", "partial"]  # a partial file was left by a killed writer
    bytes: int
    unused_s: int
    label: str


@dataclass
class CacheListing:
    folder: str | None  # None if the cache is off
    bytes: int
    entries: list[CacheEntry]  # the most recently used first


def _listing(action: str, folder: str | None) -> CacheListing:
    answer = call_native_tool("cache", action, cache_dir=folder)
    return CacheListing(answer["folder"], answer["bytes"], [CacheEntry(**entry) for entry in answer["entries"]])


def list_cache(folder: str | None = None) -> CacheListing:
    """What is in `folder`, or else in the cache that sessions use by default."""
    return _listing("list", folder)


def clear_cache(folder: str | None = None) -> CacheListing:
    """Removes what `list_cache` lists, and returns it."""
    return _listing("clear", folder)
