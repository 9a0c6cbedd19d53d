"""The names that the package imports on their first use. Each is in the package's `__all__` too."""

from onnxruntime_ep_hexbridge._api.quantize import quantize as quantize
from onnxruntime_ep_hexbridge._api.tools import bench as bench
from onnxruntime_ep_hexbridge._api.tools import check as check
from onnxruntime_ep_hexbridge._api.tools import compile as compile
from onnxruntime_ep_hexbridge._api.tools import diff as diff
from onnxruntime_ep_hexbridge._api.tools import profile as profile
from onnxruntime_ep_hexbridge._results.bench import BenchResult as BenchResult
from onnxruntime_ep_hexbridge._results.check import CheckResult as CheckResult
from onnxruntime_ep_hexbridge._results.compile import CompileResult as CompileResult
from onnxruntime_ep_hexbridge._results.diff import DiffResult as DiffResult
from onnxruntime_ep_hexbridge._results.profile import ProfileResult as ProfileResult
from onnxruntime_ep_hexbridge._results.quantize import QuantizeResult as QuantizeResult
