#!/usr/bin/env python3
"""Put Qualcomm's published times beside the compiler's figures, in device_times.csv.

    pip download --no-deps qai-hub-models==0.65.0
    published.py
    device_times_table.py qai_hub_models-0.65.0-py3-none-any.whl [NAME...]

Each export of published.py, or each one that is named, is priced through Qualcomm's provider for SoC 52, in
optimisation mode 3. The times are read from the wheel, which needs PyYAML.
"""

import argparse
import csv
import tempfile
import zipfile
from pathlib import Path

import models
import npu_cost
import onnx
import yaml
from device_times import DEVICES, TABLE, read_table

CREDIT = """\
# The columns that end in _ms are times that Qualcomm Technologies measured on its devices, through ONNX Runtime 1.30.0
# and QAIRT 2.50.0. They are from models/NAME/perf.yaml of Qualcomm AI Hub Models 0.65.0 (qai-hub-models on PyPI,
# BSD-3-Clause). The others are for our own exports, through onnxruntime-qnn 2.7.0 and QAIRT 2.51.0.
"""
TOO_SLOW = {"fcn_resnet50"}  # It was stopped after compiling for five minutes.
EVENTS = {
    "cycles": npu_cost.CYCLES,
    "lower_cycles": "Simulated (Accelerator exec cycles (lower estimate))",
    "upper_cycles": npu_cost.UPPER_CYCLES,
    "read_bytes": "Input Fill",
    "fill_bytes": "Intermediate Fill",
    "spill_bytes": "Intermediate Spill",
    "written_bytes": "Output Spill",
    "unpriced_operators": npu_cost.UNPRICED,
}


def published_times(wheel: zipfile.ZipFile, name: str, precision: str) -> dict[str, object]:
    """Of the runs through ONNX Runtime that left no layer to the CPU."""
    perf = yaml.load(wheel.read(f"qai_hub_models/models/{name}/perf.yaml"), yaml.CSafeLoader)
    (component,) = perf["precisions"][precision]["components"].values()
    times = {}
    for column, device in DEVICES.items():
        run = component["performance_metrics"].get(device.published_as, {}).get("onnx", {})
        is_whole = set(run.get("layer_counts", ())) == {"npu", "total"}
        times[column] = run["inference_time_milliseconds"] if is_whole else ""
    return times


def quantize_ports(model: onnx.ModelProto) -> None:
    """Cuts off the conversions at a quantised model's ends, since Qualcomm times it without them."""
    graph = model.graph
    zero_points = {tensor.name: tensor.data_type for tensor in graph.initializer}
    for ports, conversion in (graph.input, "QuantizeLinear"), (graph.output, "DequantizeLinear"):
        for port in ports:
            nodes = [node for node in graph.node if port.name in (*node.input, *node.output)]
            if [node.op_type for node in nodes] == [conversion]:
                port.name = nodes[0].output[0] if ports is graph.input else nodes[0].input[0]
                port.type.tensor_type.elem_type = zero_points[nodes[0].input[2]]
                graph.node.remove(nodes[0])


def compiler_figures(path: Path) -> dict[str, object]:
    model = onnx.load(path)
    quantize_ports(model)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, cut := Path(folder, "model.onnx"))
        price = npu_cost.price(str(cut), "qualcomm", {npu_cost.MODE: "3"})
    events = {column: sum(price.events[event]) for column, event in EVENTS.items()}
    return {"calls": price.partitions, **events, "port_bytes": price.port_bytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel", type=zipfile.ZipFile)
    parser.add_argument("names", nargs="*", metavar="NAME", help="such as resnet50-w8a8")
    arguments = parser.parse_args()
    exports = models.ZOO / "published"
    rows = {(row["architecture"], row["precision"]): row for row in read_table()}
    for export in arguments.names or sorted({folder.name for folder in exports.iterdir()} - TOO_SLOW):
        name, _, precision = export.partition("-")
        precision = precision or "float"
        rows[name, precision] = row = {
            "architecture": name,
            "precision": precision,
            **compiler_figures(exports / export / "model.onnx"),
            **published_times(arguments.wheel, name, precision),
        }
        print(*row.values(), flush=True)
        with TABLE.open("w", encoding="utf-8", newline="") as file:
            file.write(CREDIT)
            writer = csv.DictWriter(file, list(row), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows[key] for key in sorted(rows))


if __name__ == "__main__":
    main()
