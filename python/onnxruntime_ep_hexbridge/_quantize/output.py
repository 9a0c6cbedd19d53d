"""The file that the quantiser writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from onnxruntime_ep_hexbridge import __version__
from onnxruntime_ep_hexbridge._model import model_files
from onnxruntime_ep_hexbridge._quantize.graph import Graph
from onnxruntime_ep_hexbridge._quantize.running import cpu_session
from onnxruntime_ep_hexbridge._quantize.storage import data_file, write_graph
from onnxruntime_ep_hexbridge._tools.outputs import Output

PRODUCER = "hexbridge quantize"


@dataclass(frozen=True)
class QuantizedOutput(Output):
    """With `force` it also replaces a model that the quantiser wrote, and that model's weights."""

    def _why_kept(self, path: Path) -> str:
        earlier = model_files.read_if_model(self.path, PRODUCER)
        is_source = any(source.exists() and path.samefile(source) for source in self.sources)
        is_ours = earlier and earlier.producer_name == PRODUCER and path in (self.path, data_file(self.path))
        if is_ours and not is_source and all(user.samefile(self.path) for user in model_files.models_using(path)):
            return ""
        return super()._why_kept(path)

    def sparing(self, files: Sequence[Path]) -> Self:
        """The same output, which is known to be none of these further sources."""
        output = replace(self, sources=[*self.sources, *files])
        output.expect_free(self.path)
        return output

    def write(self, graph: Graph) -> dict[str, int]:
        """Returns the size of each file. Nothing is written unless ONNX Runtime opens it with its default settings."""
        graph.shell.producer_name, graph.shell.producer_version = PRODUCER, __version__
        with self.staged() as path:
            write_graph(graph, path)
            cpu_session(path, optimize=True)
            return {file.name: file.stat().st_size for file in sorted(path.parent.iterdir())}
