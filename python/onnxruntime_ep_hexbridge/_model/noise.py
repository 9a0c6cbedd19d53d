"""Noise that takes the place of a tensor: alike enough to cause the same fault, and telling little of the original."""

import decimal
import math

import numpy as np

from onnxruntime_ep_hexbridge._runner.sessions import Array

# A small tensor's noise may equal it by chance. It is then drawn again, at most this often.
_REDRAWS = 8


def _rounded(value: float) -> float:
    """Rounds to two digits, which is all that the noise may tell of a statistic."""
    return float(f"{value:.1e}")


def _two_digits(number: int, rounding: str) -> float:
    return float(decimal.Context(prec=2, rounding=rounding).create_decimal(number))


def _integer_noise(array: Array, random: np.random.Generator, is_uniform: bool) -> Array:
    """The range is rounded inward, to two digits, so that an index stays inside its table."""
    values = array.astype(np.float64)
    mean, spread = _rounded(values.mean()), _rounded(values.std())
    low, high = (
        _two_digits(int(values.min()), decimal.ROUND_CEILING),
        _two_digits(int(values.max()), decimal.ROUND_FLOOR),
    )
    if low >= high:
        # One number, or a few close ones. The middle of an unsigned type is the zero of a symmetric quantisation.
        is_middle = array.dtype.kind == "u" and (array == 1 << (8 * array.itemsize - 1)).all()
        if is_middle or np.abs(values).max() <= 1:
            return array
        near = _two_digits(int(values.flat[np.abs(values).argmax()]), decimal.ROUND_DOWN)
        inner = near - np.sign(near)
        low, high, is_uniform = *sorted((inner, math.trunc(0.97 * inner))), True
    even = random.uniform(low - 0.5, high + 0.5, array.shape)
    drawn = even if is_uniform else random.normal(mean, spread, array.shape)
    drawn = np.where((drawn < low - 0.5) | (drawn > high + 0.5), even, drawn)
    whole = np.asarray(np.rint(drawn).clip(low, high))
    return whole.astype(np.uint64 if low >= 0 else np.int64).astype(array.dtype)


def _float_noise(array: Array, random: np.random.Generator, is_uniform: bool) -> Array:
    values = array.astype(np.float64)
    # What is not finite, and masks, would swamp the range of the rest.
    is_special = ~np.isfinite(values) | (values < -1e30)
    usual = values[~is_special] if not is_special.all() else np.zeros(1)
    low, high, mean, spread = (_rounded(figure) for figure in (usual.min(), usual.max(), usual.mean(), usual.std()))
    if low == high:
        low, high, is_uniform = min(0.95 * low, low), max(0.95 * low, low), True
    drawn = random.uniform(low, high, array.shape) if is_uniform else random.normal(mean, spread, array.shape)
    # Values at the ends are drawn again, since a rounded end may be a true weight. Zeros, as after a Relu, stay.
    again = np.where(((drawn < low) & (low == 0)), 0, random.uniform(low, high, array.shape))
    drawn = np.where((drawn < low) | (drawn > high), again, drawn)
    if is_special.any():
        drawn = np.where(random.permutation(is_special.ravel()).reshape(array.shape), values[is_special][0], drawn)
    return np.asarray(drawn).astype(array.dtype)


def _bool_noise(array: Array, random: np.random.Generator, _: bool) -> Array:
    return np.asarray(random.random(array.shape) < _rounded(float(array.mean())))


def noise_like(array: Array, random: np.random.Generator, is_uniform: bool) -> Array:
    """Noise of the array's type and shape, and of about its range.

    It is normal with about the same mean and spread, unless `is_uniform`. It equals `array` only if that is one plain
    value throughout, such as zeros or a mask of ones.
    """
    if array.dtype.kind in "OUS":
        return np.full(array.shape, "text", object)
    draw = _bool_noise if array.dtype.kind == "b" else _integer_noise if "int" in array.dtype.name else _float_noise
    new = array
    for _ in range(_REDRAWS if array.size else 0):
        new = draw(array, random, is_uniform)
        if not np.array_equal(new, array):
            break
    return new
