"""What the tools need to know of a context model: its chip, and the shapes that it takes."""

from typing import Any

from onnxruntime_ep_hexbridge._choices import CHIP_KEYS
from onnxruntime_ep_hexbridge._errors import HexbridgeError
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import ignore
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import Report, read_report, set_text
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._text import shapes_text


def on_its_own_chip(model: Model, config: SessionConfig) -> SessionConfig:
    """Unless a chip is named or present, names the one whose binary the emulator would load."""
    if config.options.keys() & CHIP_KEYS:
        return config
    with scratch_folder() as folder, Child(ignore) as child:
        probing = config.for_variants(config.optimize).adding({"enable_htp_prepare_only": 1}).with_report(folder)
        try:
            child.call(sessions.create_only, model.path, probing)
            report = read_report(probing)
        except HexbridgeError:  # it comes again, where it is explained
            return config
    chips = [chip for context in report["contexts"] for chip in context["chips"]]
    if not chips or not report["target"].get("emulator"):
        return config
    key = "soc_model" if chips[0]["soc_model"] else "htp_arch"
    return config.adding({key: chips[0][key]})


def _may_take(one_set: dict[str, Any], feed: Feed) -> bool:
    def fits(given: tuple[int, ...], compiled: list[int]) -> bool:
        if not one_set["is_capacity"] or len(given) != len(compiled):
            return list(given) == compiled
        return all(size <= most for size, most in zip(given, compiled, strict=True))

    return all(fits(feed[name].shape, shape) for name, shape in one_set["shapes"].items() if name in feed)


def why_shapes_fail(report: Report, feed: Feed) -> str | None:
    """Judges the model's inputs that enter a compiled graph directly. Only a run tells of the others."""
    for context in report["contexts"]:
        if not any(_may_take(one, feed) for one in context["sets"]):
            given = {name: feed[name].shape for name in context["sets"][0]["shapes"] if name in feed}
            known = " and ".join(map(set_text, context["sets"]))
            return (
                f"It was not compiled for {shapes_text(given)}, but for {known}. "
                "Compile the original model with this --shape, or with --bucket."
            )
    return None


def shapes_surely_fit(report: Report, feed: Feed) -> bool:
    """Whether each compiled graph reads only the model's inputs, and was compiled for exactly their shapes."""
    given = {name: list(array.shape) for name, array in feed.items()}

    def is_exact(one_set: dict[str, Any]) -> bool:
        return "decoder_step" not in one_set and all(
            given.get(name) == shape for name, shape in one_set["shapes"].items()
        )

    return all(any(map(is_exact, context["sets"])) for context in report["contexts"])


def multiply_adds(report: Report, feed: Feed) -> float:
    """About how much work the compiled graphs do for these inputs."""
    sets = ([one for one in context["sets"] if _may_take(one, feed)] for context in report["contexts"])
    return float(sum(min((one["multiply_adds"] for one in fitting), default=0) for fitting in sets))
