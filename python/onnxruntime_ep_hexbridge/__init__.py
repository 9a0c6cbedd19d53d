"""Hexbridge: ONNX Runtime's QNNExecutionProvider, for models as they were exported.

Importing this module changes nothing. Call `register()`, or register `get_library_path()` yourself.
"""

from onnxruntime_ep_hexbridge._library import EP_NAME, get_ep_name, get_ep_names, get_library_path
from onnxruntime_ep_hexbridge._register import register

__version__ = "0.1.0"
__all__ = ["EP_NAME", "__version__", "get_ep_name", "get_ep_names", "get_library_path", "register"]
