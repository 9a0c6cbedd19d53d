"""Seeded random graphs against ONNX Runtime's CPU provider, with its optimiser on and off."""

import re
import subprocess
import sys

import pytest
from random_graphs import judge
from random_graphs.case import Case
from support import LINUX_ONLY, TESTING

QUICK = {"cpu": 200, "npu-on-cpu": 200, "htp": 70}
LONG = {"cpu": 2000, "npu-on-cpu": 1000, "htp": 500}


def hunt(target, first, count, optimise):
    command = [sys.executable, "-m", "random_graphs", target, str(first), str(count), "--optimise", optimise]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=TESTING)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    judged = sum(int(number) for number in re.findall(r"(\d+) (?:right|rounding)", done.stdout.splitlines()[-1]))
    assert judged >= 0.9 * count, done.stdout


@pytest.mark.parametrize("optimise", ["off", "on"])
@pytest.mark.parametrize("target", QUICK)
@LINUX_ONLY
def test_a_few_graphs(target, optimise):
    hunt(target, QUICK[target] * (optimise == "on"), QUICK[target], optimise)


@pytest.mark.slow
@pytest.mark.parametrize("optimise", ["off", "on"])
@pytest.mark.parametrize("target", LONG)
def test_many_graphs(target, optimise):
    hunt(target, 400 + LONG[target] * (optimise == "on"), LONG[target], optimise)


@pytest.mark.parametrize("target", ["cpu", "htp"])
def test_the_judge_sees_an_answer_that_is_a_fifth_off(target, monkeypatch):
    class Skewed:
        def __init__(self, case, model):
            self.session = judge.reference(model)

        def run(self, names, feed):
            return [y * y.dtype.type(1.2) if y.dtype.kind == "f" else y for y in self.session.run(names, feed)]

    monkeypatch.setattr(judge, "open_case", Skewed)
    monkeypatch.setattr(judge, "KEPT", [])
    cases = [Case(seed, target, "images") for seed in range(10)]
    assert [judge.judge(case)[0] for case in cases if case.outputs].count("wrong") >= 8
