"""A predicted time on a device, and what it is predicted from."""

from dataclasses import dataclass

from onnxruntime_ep_hexbridge._text import time_text


@dataclass
class Usage:
    """What one run asks of the NPU."""

    cycles: int  # the compiler's estimate for a v73 with 8 MB
    spread: float  # the upper end of that estimate, over the estimate
    unpriced_operators: int  # which the estimate leaves out
    calls: int  # one for each stage of each partition
    port_bytes: int  # of the inputs and outputs of all calls
    activations: dict[str, int]  # how many elements are computed in "float", "8-bit" and "16-bit"


@dataclass
class Prediction:
    """The time of one run on the NPU. Where it cannot be trusted there is none, and `why_none` says why."""

    device: str | None = None  # whose published times it was fitted to
    us: int | None = None
    range_us: tuple[int, int] | None = None  # holds 8 in 10 of the architectures that were left out of the fit
    why_none: str | None = None

    @property
    def text(self) -> str:
        """Such as "1.20 ms (970 us to 1.57 ms)", or nothing."""
        if self.us is None or self.range_us is None:
            return ""
        time, low, high = (time_text(us / 1e6) for us in (self.us, *self.range_us))
        return f"{time} ({low} to {high})"

    @property
    def basis(self) -> str:
        return (
            f"a prediction from Qualcomm's published times for the {self.device}, and no measurement. "
            "In trials, 8 in 10 models fell within their range"
        )
