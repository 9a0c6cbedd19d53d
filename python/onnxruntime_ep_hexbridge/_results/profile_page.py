"""The profile as one HTML page. It has no script, and its policy lets it load nothing."""

import html
import itertools
from pathlib import Path
from string import Template

from onnxruntime_ep_hexbridge._results.placement import placement_text
from onnxruntime_ep_hexbridge._results.profile import CPU_FALLBACK, EMULATED, RUNTIME, Cost, LayerCost, ProfileResult
from onnxruntime_ep_hexbridge._runner.reports import Report, compiler_refusals
from onnxruntime_ep_hexbridge._text import count, printable, some, time_text

COLORS = 8  # the page's classes c0 to c7; further operators share c8
OPEN_LAYERS = 15


def _text(value: object) -> str:
    return html.escape(printable(value))


def _time(us: float) -> str:
    return time_text(us / 1e6)


def _lanes(blocks: list[tuple[str, float, str, str]]) -> str:
    """A timeline with a row for each place. Each block is (place, length, CSS class, tooltip), and follows the last."""
    whole = sum(length for _, length, _, _ in blocks) or 1
    rows: dict[str, list[str]] = {}
    start = 0.0
    for place, length, style, tooltip in blocks:
        extent = f"left:{start / whole:.3%};width:{length / whole:.3%}"
        rows.setdefault(place, []).append(f'<i class="{style}" style="{extent}" title="{_text(tooltip)}"></i>')
        start += length
    lanes = sorted(rows.items(), key=lambda lane: (lane[0] == RUNTIME, lane[0] == CPU_FALLBACK))
    return "\n".join(f"<span>{_text(place)}</span><div>{''.join(row)}</div>" for place, row in lanes)


def _placement(report: Report) -> str:
    late = {name for stage in compiler_refusals(report) for name in stage["nodes"]}
    placed = [(node["index"], RUNTIME, node) for node in report["refused"]]
    for node in (node for partition in report["partitions"] for node in partition["nodes"]):
        placed.append((node["index"], CPU_FALLBACK if node["name"] in late else report["target"]["backend"], node))
    blocks: list[tuple[str, float, str, str]] = []
    for place, group in itertools.groupby(sorted(placed, key=lambda entry: entry[0]), key=lambda entry: entry[1]):
        names = [node["name"] for _, _, node in group]
        style = "away" if place in (RUNTIME, CPU_FALLBACK) else "home"
        blocks.append((place, len(names), style, f"{count(len(names), 'node')}: {some(names, 4)}"))
    return _lanes(blocks)


def _bar(total: Cost, largest: float, style: str) -> str:
    bar = f'<td class="bar"><i class="{style}" style="width:{total.us / (largest or 1):.1%}"></i></td>'
    return f'<td class="figure">{_time(total.us)}</td><td class="figure">{total.share:.1%}</td>{bar}'


def _layer_row(layer: LayerCost, largest: float, style: str) -> str:
    others = [name for name in layer.nodes if name != layer.name]
    fused = f' <small title="{_text(", ".join(others))}">+{len(others)}</small>' if others else ""
    cells = f"<td>{_text(layer.name)}{fused}</td>"
    cells += "".join(f'<td class="word">{_text(word)}</td>' for word in (layer.does, layer.where))
    return f"<tr>{cells}{_bar(layer, largest, style)}</tr>"


def _refusals(report: Report) -> str:
    parts = compiler_refusals(report) + report["host_parts"]
    late = [{"name": ", ".join(part["nodes"]), "op_type": ""} | part for part in parts]
    rows = [
        "<tr>" + "".join(f"<td>{_text(node[key])}</td>" for key in ("name", "op_type", "reason", "remedy")) + "</tr>"
        for node in report["refused"] + late
    ]
    heading = "<h2>Why nodes ran elsewhere</h2><table><tr><th>Node<th>Operator<th>Reason<th>Remedy</tr>"
    return heading + "\n".join(rows) + "</table>" if rows else ""


def render_page(result: ProfileResult) -> str:
    steps, report = result.steps, result.report
    layers, operators = result.layers, result.operators
    styles = {one.op_type: f"c{min(rank, COLORS)}" for rank, one in enumerate(operators)}
    layer_rows = [_layer_row(layer, layers[0].us, styles[layer.op_type]) for layer in layers]
    operator_rows = [
        f'<tr><td>{_text(one.op_type)}</td><td class="figure">{one.steps}</td>'
        f"{_bar(one, operators[0].us, styles[one.op_type])}</tr>"
        for one in operators
    ]
    timeline = [(s.where, s.us, styles[s.op_type], f"{s.name} ({s.does}): {_time(s.us)}") for s in steps]
    rest = "\n".join(layer_rows[OPEN_LAYERS:])
    more = (
        f"<details><summary>The other {len(layers) - OPEN_LAYERS}</summary><table class=layers>{rest}</table></details>"
    )
    return Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8")).substitute(
        model=_text(result.model),
        placement=_text(placement_text(report)),
        run=_time(result.run_us),
        in_layers=_time(sum(step.us for step in steps)),
        outside=_time(result.outside_us),
        runs=count(result.runs, "run"),
        warning=f'<p class="warning">{EMULATED}</p>' if report["target"].get("emulator") else "",
        timeline=_lanes(timeline),
        nodes=_placement(report),
        operators="\n".join(operator_rows),
        layers="\n".join(layer_rows[:OPEN_LAYERS]),
        more=more if rest else "",
        refusals=_refusals(report),
    )
