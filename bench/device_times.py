#!/usr/bin/env python3
"""Fit the time on each device to the table in device_times.csv, and judge the fit on families that are left out of it.

    time = calls * a + bytes of inputs and outputs * b + estimated cycles * c[precision]

No coefficient is negative. device_times_table.py makes the table.
"""

import argparse
import csv
import dataclasses
import itertools
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnxruntime_ep_hexbridge._tools.prediction import Fit, Rate

TABLE = Path(__file__).with_name("device_times.csv")
SHIPPED = Path(__file__).parents[1] / "python/onnxruntime_ep_hexbridge/_tools/device_fits.json"
SOURCE = "Fitted by bench/device_times.py to times that Qualcomm publishes in Qualcomm AI Hub Models 0.65.0."
ACTIVATIONS = {"float": "float", "w8a8": "8-bit", "w8a16": "16-bit"}
# A larger error counts by its size and not by its square, since our export may differ from the one that was timed.
OUTLYING = 0.1
STEPS = 30


class Device(NamedTuple):
    name: str
    soc_model: int
    published_as: str


# By the table's column. All have 8 MB of on-chip memory, as the chip has whose estimates are fitted.
DEVICES = {
    "x_elite_ms": Device("X Elite", 60, "Snapdragon X Elite CRD"),
    "x2_elite_ms": Device("X2 Elite", 88, "Snapdragon X2 Elite CRD"),
    "8_gen_1_ms": Device("8 Gen 1", 36, "Samsung Galaxy S22 5G"),
    "8_gen_3_ms": Device("8 Gen 3", 57, "Samsung Galaxy S24"),
    "8_elite_ms": Device("8 Elite", 69, "Samsung Galaxy S25"),
    "8_elite_gen_5_ms": Device("8 Elite Gen 5", 87, "Samsung Galaxy S26"),
    "qcs8550_ms": Device("QCS8550", 66, "QCS8550 (Proxy)"),
    "iq_8275_ms": Device("IQ-8275", 82, "Arduino VENTUNO Q"),
    "iq_9075_ms": Device("IQ-9075", 77, "Dragonwing IQ-9075 EVK"),
}
# Architectures that are built of the same blocks are left out together. Each of the others is a family of its own.
FAMILIES = (
    "resnet18 resnet50 resnext50 regnet regnet_y_800mf dla102x fcn_resnet50 detr_resnet50 resnet_mixed",
    "googlenet inception_v3",
    "yamnet mnasnet05 mobilenet_v2 mobilenet_v3_large efficientnet_b0 efficientnet_b4 efficientnet_v2_s",
    "dncnn quicksrnetmedium real_esrgan_general_x4v3 srgan",
    "vit minilm_v2 distil_bert_base_uncased_hf albert_base_v2_hf",
    "levit efficientformer mobile_vit segformer_base",
)

Row = dict[str, str]


def read_table() -> list[Row]:
    lines = TABLE.read_text(encoding="utf-8").splitlines() if TABLE.exists() else []
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))


def usable(table: list[Row], column: str) -> list[Row]:
    """No time is predicted for a graph with unpriced operators, so none is fitted."""
    return [row for row in table if row[column] and row["unpriced_operators"] == "0"]


def family_of(row: Row) -> str:
    return next((family for family in FAMILIES if row["architecture"] in family.split()), row["architecture"])


def features_of(row: Row) -> list[float]:
    cycles = [int(row["cycles"]) / 1e6 * (row["precision"] == precision) for precision in ACTIVATIONS]
    return [int(row["calls"]), int(row["port_bytes"]) / 1e6, *cycles]


def non_negative(features: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Least squares with no negative coefficient. With so few features, every set of them can be tried."""
    found = []
    for is_used in itertools.product((True, False), repeat=features.shape[1]):
        found.append(np.linalg.lstsq(features * is_used, wanted, rcond=None)[0] * is_used)
        if found[0].min() >= 0:
            break
    return min((one for one in found if one.min() >= 0), key=lambda one: np.linalg.norm(features @ one - wanted))


def coefficients(features: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Minimises Huber's loss of log(time / prediction), by reweighted Gauss-Newton steps."""
    predicted = times
    for _ in range(STEPS):
        errors = np.log(times / predicted)
        weights = np.maximum(abs(errors), OUTLYING) ** -0.5
        found = non_negative(features * (weights / predicted)[:, None], (1 + errors) * weights)
        predicted = features @ found
    return found


def left_out_times(rows: list[Row], times: np.ndarray) -> np.ndarray:
    """Each row's time, as predicted by a fit that has not seen its family."""
    features, families = np.array(list(map(features_of, rows))), np.array(list(map(family_of, rows)))
    predicted = np.zeros(len(rows))
    for family in set(families):
        is_out = families == family
        predicted[is_out] = features[is_out] @ coefficients(features[~is_out], times[~is_out])
    return predicted


def fit_device(table: list[Row], column: str) -> Fit:
    rows, device = usable(table, column), DEVICES[column]
    times = np.array([float(row[column]) * 1000 for row in rows])
    call, port, *per_cycle = coefficients(np.array(list(map(features_of, rows))), times).round(1).tolist()
    ratios, rates = times / left_out_times(rows, times), {}
    for (precision, activations), rate in zip(ACTIVATIONS.items(), per_cycle, strict=True):
        own = ratios[[row["precision"] == precision for row in rows]]
        errors = np.round([np.median(abs(1 / own - 1)), *np.quantile(own, [0.1, 0.9])], 3).tolist()
        rates[activations] = Rate(rate, len(own), *errors)
    cycles, port_bytes = ([int(row[key]) for row in rows] for key in ("cycles", "port_bytes"))
    return Fit(device.name, device.soc_model, call, port, rates, min(cycles), max(cycles), max(port_bytes))


def print_models(table: list[Row], column: str) -> None:
    """The last three columns are the gain over the float model: on the device, as predicted, and in cycles."""
    rows = usable(table, column)
    times = np.array([float(row[column]) for row in rows])
    figures = np.array([times, left_out_times(rows, times), [int(row["cycles"]) / 1e6 for row in rows]]).T
    floats = {row["architecture"]: own for row, own in zip(rows, figures, strict=True) if row["precision"] == "float"}
    print(f"{'':34} published predicted  M cycles | gains over float, in the same order")
    for row, own in zip(rows, figures, strict=True):
        gains = floats[row["architecture"]] / own if row["architecture"] in floats else ()
        print(f"{row['architecture']:28} {row['precision']:5}", *(f"{x:9.2f}" for x in own), "|", *np.round(gains, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", choices=DEVICES, help="list each model's time on this device, with it left out")
    parser.add_argument("--write", action="store_true", help="replace the fits that the package ships")
    arguments, table = parser.parse_args(), read_table()
    fits = [fit_device(table, column) for column in DEVICES]
    for fit in fits:
        print(f"{fit.device}: {fit.us_per_call:.0f} us a call, {fit.us_per_port_mb:.0f} us a MB of inputs and outputs")
        for name, rate in fit.rates.items():
            print(
                f"  {name:6} {rate.us_per_million_cycles:4.0f} us a million cycles; over {rate.figures} models, "
                f"a median error of {rate.median_error:.1%} and a range of {rate.low:.2f} to {rate.high:.2f}"
            )
    if arguments.models:
        print_models(table, arguments.models)
    if arguments.write:
        lines = ",\n".join(json.dumps(dataclasses.asdict(fit)) for fit in fits)
        SHIPPED.write_text(f'{{"source": "{SOURCE}", "fits": [\n{lines}\n]}}\n', encoding="utf-8")


if __name__ == "__main__":
    main()
