"""Where the provider's library, the backends and hexbridge-tool are."""

import importlib.util
import os
import sys
from pathlib import Path

from onnxruntime_ep_hexbridge._errors import UnusableRuntime

EP_NAME = "QNNExecutionProvider"


def library_folder() -> Path:
    """The folder of the provider, our backends and the native tool. HEXBRIDGE_LIBRARY_DIR points to a CMake build's."""
    return Path(os.environ.get("HEXBRIDGE_LIBRARY_DIR") or Path(__file__).parent).absolute()


def tool_path() -> Path:
    """The path of hexbridge-tool, the native program that compiles graphs and examines backends."""
    return library_folder() / ("hexbridge-tool.exe" if sys.platform == "win32" else "hexbridge-tool")


def announce_qualcomm_folder() -> None:
    """Tells the native code where Qualcomm's wheel is, through HEXBRIDGE_QNN_DIR, unless the user has set that."""
    spec = importlib.util.find_spec("onnxruntime_qnn")
    if spec and spec.origin:
        os.environ.setdefault("HEXBRIDGE_QNN_DIR", str(Path(spec.origin).parent))


def _fits_code_page(path: Path) -> bool:
    return str(path).encode("mbcs", "replace").decode("mbcs") == str(path)


def spelled_for_runtime(folder: Path) -> Path:
    """On Windows, ONNX Runtime refuses a library whose path the ANSI code page cannot spell. A short name can be."""
    if sys.platform == "win32" and not _fits_code_page(folder):
        import ctypes

        short = ctypes.create_unicode_buffer(32768)
        ctypes.windll.kernel32.GetShortPathNameW(str(folder), short, len(short))
        if not (short.value and _fits_code_page(Path(short.value))):
            raise UnusableRuntime(
                f"ONNX Runtime cannot load a library from {folder}, because this system's code page lacks some of its "
                "letters and the drive has no short names. Make a virtual environment in a folder with a plainer name."
            )
        return Path(short.value)
    return folder


def get_library_path() -> str:
    """The library to pass to `onnxruntime.register_execution_provider_library`."""
    announce_qualcomm_folder()
    name = "onnxruntime_ep_hexbridge.dll" if sys.platform == "win32" else "libonnxruntime_ep_hexbridge.so"
    return str(spelled_for_runtime(library_folder()) / name)


def get_ep_name() -> str:
    """The name by which ONNX Runtime knows the provider."""
    return EP_NAME


def get_ep_names() -> list[str]:
    """The names of all the providers in the library, of which there is one."""
    return [EP_NAME]
