# /// script
# requires-python = ">=3.11"
# dependencies = ["onnx", "onnxruntime", "optimum-onnx", "torch", "transformers<5"]
# ///
"""Exports small models of random weights with Optimum, as users do: export_architectures.py FOLDER [NAME...]

Each lands in FOLDER/NAME. One that is there already is left alone.
"""

import sys
import tempfile
from pathlib import Path

import torch
import transformers
from optimum.exporters.onnx import main_export

LLAMA = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
}
GPT = {"n_embd": 64, "n_head": 4, "n_layer": 2}
WHISPER = {f"{half}_{key}": size for half in ("encoder", "decoder") for key, size in [("layers", 2), ("ffn_dim", 64)]}
WHISPER |= {"d_model": 64, "encoder_attention_heads": 4, "decoder_attention_heads": 4, "init_std": 0.15}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}

CONFIGS = {
    "gpt2": GPT,
    "gptj": GPT | {"rotary_dim": 8},
    # It does not scale its scores, so half the weights make its attention as sharp as the others'.
    "gpt_neo": {"hidden_size": 64, "num_heads": 4, "num_layers": 2, "window_size": 8}
    | {"attention_types": [[["global", "local"], 1]], "initializer_range": 0.075},
    "gpt_neox": LLAMA,
    "opt": {"hidden_size": 64, "ffn_dim": 64, "num_attention_heads": 4, "num_hidden_layers": 2, "init_std": 0.15},
    "bloom": {"hidden_size": 64, "n_head": 4, "n_layer": 2},
    "falcon": {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 2},
    "mpt": {"d_model": 64, "n_heads": 4, "n_layers": 2},
    "mistral": LLAMA | {"sliding_window": 8},
    "phi3": LLAMA,
    "qwen2": LLAMA,
    "qwen3": LLAMA | {"head_dim": 32},
    "gemma": LLAMA | {"head_dim": 32, "num_key_value_heads": 1},
    "gemma2": LLAMA | {"head_dim": 32, "sliding_window": 8},
    "whisper": WHISPER | {"begin_suppress_tokens": None},
    "bart": WHISPER,
    "t5": {"d_model": 64, "d_kv": 16, "d_ff": 64, "num_heads": 4, "num_layers": 2},
}
ENCODER_DECODERS = {
    "whisper": (transformers.AutoModelForSpeechSeq2Seq, "automatic-speech-recognition-with-past"),
    "bart": (transformers.AutoModelForSeq2SeqLM, "text2text-generation-with-past"),
    "t5": (transformers.AutoModelForSeq2SeqLM, "text2text-generation-with-past"),
}


def export(name, folder):
    """The weights are large enough for attention to be sharp, so a wrong row of the cache shows in the logits."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        name, **{"vocab_size": 256, "initializer_range": 0.15} | TOKENS | CONFIGS[name]
    )
    kind, task = ENCODER_DECODERS.get(name, (transformers.AutoModelForCausalLM, "text-generation-with-past"))
    with tempfile.TemporaryDirectory() as source:
        kind.from_config(config).save_pretrained(source)
        main_export(source, folder, task=task, do_validation=False)
    (folder / "exported").touch()


if __name__ == "__main__":
    for name in sys.argv[2:] or CONFIGS:
        if not Path(sys.argv[1], name, "exported").exists():
            export(name, Path(sys.argv[1], name))
