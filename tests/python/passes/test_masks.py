"""Attention masks leave room in fp16 for what is added to them."""

import numpy as np
import pytest
from graphs import HALF, Graph, error, reference, run

LOWEST = np.finfo(np.float32).min


def flags(g, name="seen"):
    """Whether each key is seen. No key of the second row is."""
    seen = g.normal(1, 2, 8, 16) > -0.5
    seen[:, :, 1], seen[:, :, 0, 0] = False, True
    return g.input(name, seen)


def by_product(g):
    return g.op("Mul", g.op("Sub", 1.0, g.op("Cast", flags(g), to=1)), LOWEST)


def by_constant(g):
    mask = np.triu(np.full((8, 16), LOWEST), 4)
    mask[1] = LOWEST
    return mask


def twice(g):
    seen = flags(g)
    return g.op("Add", g.op("Where", seen, 0.0, -1e9), g.op("Where", seen, 0.0, -2e9))


MASKS = [by_product, by_constant, twice]


def masked(mask):
    g = Graph(1)
    scores = g.input("scores", np.clip(g.normal(1, 2, 8, 16), -3, 3))
    return g.case(g.op("Softmax", g.op("Add", scores, mask(g))), tolerance=HALF)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("soc", [60, 88])
def test_a_wholly_masked_row_is_flat(soc, mask):
    case = masked(mask)
    assert error(reference(case), run(case, "htp", options={"soc_model": soc})) <= case.tolerance


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("soc", [60, 88])
def test_a_masked_row_of_low_scores_does_not_overflow(soc, mask):
    """The scores are the same along each row, so that the weights do not depend on how they round."""
    case = masked(mask)
    case.feeds[0]["scores"][:] = -4000
    assert error(reference(case), run(case, "htp", options={"soc_model": soc})) <= case.tolerance


READERS = [
    lambda g, x: g.op("Softmax", x),
    lambda g, x: g.op("Softmax", g.op("Div", x, 0.5)),
    lambda g, x: g.op("ReduceMax", x, [-1]),
    lambda g, x: g.op("ReduceLogSumExp", x, [-1]),
    lambda g, x: g.op("Exp", g.op("LogSoftmax", x)),
    lambda g, x: g.op("Max", g.op("LogSoftmax", x), -20.0),
]
SOURCES = {
    "given": lambda g, name, seen: g.input(name, np.where(seen, 0, LOWEST).astype(np.float32)),
    "given_infinite": lambda g, name, seen: g.input(name, np.where(seen, 0, -np.inf).astype(np.float32)),
    "selected": lambda g, name, seen: g.op("Where", g.input(name, seen), 0.0, -np.inf),
    "logarithm": lambda g, name, seen: g.op("Log", g.op("Cast", g.input(name, seen), to=1)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("soc", [60, 88])
def test_three_masks_add_up(soc, source):
    g = Graph(2)
    seen = g.normal(3, 1, 1, 8, 16) > -0.3
    seen[..., 0] = True
    # The masked scores are the highest, so that a shallow mask shows.
    x = g.input("scores", np.round(g.normal(1, 2, 8, 16) * 8) / 8 + np.float32(30) * ~seen.all(0))
    for index, each in enumerate(seen):
        x = g.op("Add", x, SOURCES[source](g, f"mask{index}", each))
    case = g.case(*(read(g, x) for read in READERS), tolerance=HALF)
    assert error(reference(case), run(case, "htp", options={"soc_model": soc})) <= case.tolerance
