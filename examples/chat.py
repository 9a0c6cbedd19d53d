"""A streaming chat through onnxruntime-genai. An empty line ends it.

pip install onnxruntime-genai
python examples/chat.py FOLDER --backend cpu

A model that is not a folder is downloaded from the Hugging Face hub, and exported once, in 4 bits, into models/:

pip install onnxruntime-genai onnx-ir torch "transformers>=5"
python examples/chat.py HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import onnxruntime_ep_hexbridge
import onnxruntime_genai as og


def exported(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    folder = Path("models", name)
    if not (folder / "genai_config.json").exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4", "-e", "cpu"]
        places = ["-m", name, "-o", str(folder), "-c", str(folder / "download")]
        subprocess.run([*builder, *places, "--extra_options", "hf_token=false"], check=True, stdout=sys.stderr)
    return folder


def load(folder: Path, options: dict[str, str]) -> og.Model:
    og.register_execution_provider_library("QNNExecutionProvider", onnxruntime_ep_hexbridge.get_library_path())
    config = og.Config(str(folder))
    config.clear_providers()
    config.append_provider("QNN")
    for key, value in options.items():
        config.set_provider_option("QNN", key, value)
    # Without this, onnxruntime-genai hides the provider's warnings.
    config.overlay('{"model": {"decoder": {"session_options": {"log_severity_level": 2}}}}')
    return og.Model(config)


class Chat:
    def __init__(self, model: og.Model, context: int) -> None:
        self.tokenizer, self.context = og.Tokenizer(model), context
        parameters = og.GeneratorParams(model)
        parameters.set_search_options(max_length=context)
        self.generator = og.Generator(model, parameters)
        self.messages: list[dict[str, str]] = []

    def reply(self, question: str, most_tokens: int) -> Iterator[str]:
        self.messages.append({"role": "user", "content": question})
        text = self.tokenizer.apply_chat_template(json.dumps(self.messages), add_generation_prompt=True)
        tokens = self.tokenizer.encode(text).tolist()
        if len(tokens) >= self.context:
            raise SystemExit(f"The chat has filled its {self.context} tokens. Raise --context.")
        # The cache keeps the earlier turns, so only what differs from them is read.
        known, kept = self.generator.get_sequence(0).tolist(), 0
        while kept < min(len(known), len(tokens)) - 1 and known[kept] == tokens[kept]:
            kept += 1
        if known:
            self.generator.rewind_to(kept)
        self.generator.append_tokens(tokens[kept:])

        stream, answer = self.tokenizer.create_stream(), ""
        for _ in range(most_tokens):
            self.generator.generate_next_token()
            if self.generator.is_done():
                break
            piece = stream.decode(self.generator.get_next_tokens()[0])
            answer += piece
            yield piece
        self.messages.append({"role": "assistant", "content": answer})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a folder with genai_config.json, or a name on the hub")
    parser.add_argument("--backend", choices=["htp", "cpu"], default="htp", help="htp is the NPU, or its emulator")
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE", help="a provider option")
    parser.add_argument("--context", type=int, default=2048, help="the most tokens in the whole chat")
    parser.add_argument("--tokens", type=int, default=512, help="the most tokens in one answer")
    args = parser.parse_args()
    options = {"backend_type": args.backend} | dict(option.split("=", 1) for option in args.option)
    chat = Chat(load(exported(args.model), options), args.context)
    with contextlib.suppress(EOFError):
        while question := input("> "):
            for piece in chat.reply(question, args.tokens):
                print(piece, end="", flush=True)
            print()


if __name__ == "__main__":
    main()
