"""The manual's lines for onnxruntime-genai and Optimum, and the two examples, with the real tools.

The models are small and random, and must give the tokens or the scores that they give on ONNX Runtime's CPU provider.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import TOLERANCE, assert_close, noise, profile_rows, run_python

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
GENAI_LINES, OPTIMUM_LINES = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/language-model-tools.md").read_text(), re.S
)
CHAT_MODEL, SPEECH_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny"
# The builder needs transformers 5 and Optimum needs 4, so the builder gets an environment of its own.
BUILDER_PACKAGES = "onnx-ir,onnxruntime-genai==0.18.0,torch,transformers>=5"
BUILDER_PYTHON = ["uv", "run", "--quiet", "--no-project", "--isolated", "--with", BUILDER_PACKAGES, "python"]
PROMPT, TOKENS = [504, 3575, 282, 4649, 314], 6
BOTH = pytest.mark.parametrize("backend", ["cpu", "htp"])

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def run(*command, typed=None, cwd=None):
    done = subprocess.run(
        [*map(str, command)], input=typed, capture_output=True, encoding="utf-8", cwd=cwd, timeout=900
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A folder with the three models that the manual names."""
    import torch
    import transformers
    from optimum.exporters.onnx import main_export

    folder = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=49152, num_hidden_layers=2, initializer_range=0.2, **sizes)
    llama, tokenizer = transformers.LlamaForCausalLM(config), transformers.AutoTokenizer.from_pretrained(CHAT_MODEL)
    # Random bytes are no UTF-8, which a stream and a whole text would mend differently.
    pieces = tokenizer.batch_decode([[token] for token in range(config.vocab_size)])
    llama.lm_head.weight.data[[not (piece.isascii() and piece.isprintable()) for piece in pieces]] = 0
    llama.save_pretrained(folder / "llama")
    tokenizer.save_pretrained(folder / "llama")
    main_export(str(folder / "llama"), folder / "text-model", task="text-generation-with-past", do_validation=False)
    # With an accuracy_level, each engine rounds the activations in its own way, and may choose other tokens.
    places = ["-i", folder / "llama", "-o", folder / "chat-model", "-c", folder / "scratch"]
    builder = ["-m", "onnxruntime_genai.models.builder", "-p", "int4", "-e", "cpu", *places]
    run(*BUILDER_PYTHON, *builder, "--extra_options", "hf_token=false", "accuracy_level=1")

    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig.from_pretrained(SPEECH_MODEL, d_model=32, init_std=0.3, **sizes)
    whisper = transformers.WhisperForConditionalGeneration(config)
    whisper.generation_config = transformers.GenerationConfig.from_pretrained(SPEECH_MODEL)
    whisper.save_pretrained(folder / "whisper")
    transformers.AutoProcessor.from_pretrained(SPEECH_MODEL).save_pretrained(folder / "whisper")
    task = "automatic-speech-recognition-with-past"
    main_export(str(folder / "whisper"), folder / "speech-model", task=task, do_validation=False)
    # A random model never ends its text.
    search = folder / "speech-model/generation_config.json"
    search.write_text(json.dumps(json.loads(search.read_text()) | {"max_length": TOKENS}))
    return folder


def watched(backend, folder):
    """Options under which the backend itself gives every answer, and records it."""
    options = {"profiling_level": "basic", "profiling_file_path": str(folder / "profile.csv")}
    return options | ({"wait_for_npu": "1", "verify": "strict"} if backend == "htp" else {})


def runs_on(backend, folder):
    mark = "Emulator:" if backend == "htp" else "QNN (execute) time"
    rows = [row for path in folder.glob("profile*.csv") for row in profile_rows(path)]
    return sum(row["Event Identifier"].startswith(mark) for row in rows)


def as_arguments(backend, folder):
    return ["--backend", backend, *(f"--option={key}={value}" for key, value in watched(backend, folder).items())]


def genai_lines(options):
    manual = 'config.set_provider_option("QNN", "backend_type", "htp")'
    assert manual in GENAI_LINES
    return GENAI_LINES.replace(manual, f'for pair in {options!r}.items(): config.set_provider_option("QNN", *pair)')


def our_warnings(log):
    return [line for line in log.splitlines() if "[W:" in line and "hexbridge" in line]


@BOTH
@pytest.mark.parametrize("beams", [1, 3])
def test_genai_generates(backend, beams, models, tmp_path):
    code = f"""
for engine in model, og.Model("chat-model"):
    parameters = og.GeneratorParams(engine)
    parameters.set_search_options(max_length={len(PROMPT) + TOKENS}, num_beams={beams})
    generator = og.Generator(engine, parameters)
    generator.append_tokens({PROMPT})
    while not generator.is_done():
        generator.generate_next_token()
    print(generator.get_sequence(0).tolist())
"""
    done = run_python(genai_lines({"backend_type": backend} | watched(backend, tmp_path)) + code, cwd=models)
    assert done.returncode == 0, done.stderr
    ours, theirs = map(json.loads, done.stdout.splitlines())
    assert ours == theirs
    assert len(set(ours[len(PROMPT) :])) > 2
    assert runs_on(backend, tmp_path) >= TOKENS
    asked_for = re.compile("The profile is written|Compiling the graph|Still compiling|Still running")
    assert [line for line in our_warnings(done.stderr) if not asked_for.search(line)] == []


def test_warnings_reach_the_user_of_genai(models):
    done = run_python(genai_lines({"backend_type": "cpu", "vtcm_mb": "8"}), cwd=models)
    assert any("vtcm_mb" in line for line in our_warnings(done.stderr)), done.stderr


def optimum_models(backend, folder, merged=True):
    manual = '{"backend_type": "htp"}}'
    assert manual in OPTIMUM_LINES
    options = {"backend_type": backend} | watched(backend, folder)
    lines = OPTIMUM_LINES.replace(manual, f"{options!r}}}")
    exec(lines if merged else lines.replace('"speech-model"', '"speech-model", use_merged=False'), names := {})
    return names["writer"], names["listener"]


def assert_same_scores(ours, theirs, backend, **request):
    """Each step's scores are compared, and then replaced by theirs, so that a near tie cannot part the texts."""
    recorded = []

    def record(_, scores):
        recorded.append(scores.clone())
        return scores

    def compare(_, scores):
        assert_close([scores.numpy()], [recorded[0].numpy()], TOLERANCE[backend])
        return recorded.pop(0)

    expected = theirs.generate(**request, logits_processor=[record])
    assert len(recorded) == TOKENS
    assert ours.generate(**request, logits_processor=[compare]).tolist() == expected.tolist()
    assert not recorded


@BOTH
@pytest.mark.parametrize("beams", [1, 3])
def test_optimum_writes(backend, beams, models, tmp_path, monkeypatch):
    import torch

    monkeypatch.chdir(models)
    writer, _ = optimum_models(backend, tmp_path)
    # A batch whose second prompt is padded on the left.
    mask = torch.tensor([[1] * 5, [0, 0, 1, 1, 1]])
    request = {"input_ids": torch.tensor([PROMPT, PROMPT[::-1]]) * mask, "attention_mask": mask, "pad_token_id": 0}
    request |= {"max_new_tokens": TOKENS, "num_beams": beams}
    assert_same_scores(writer, type(writer).from_pretrained("text-model"), backend, **request)
    assert runs_on(backend, tmp_path) >= TOKENS


def hum(seconds, rate):
    return 0.3 * np.sin(np.arange(seconds * rate) * 1500 / rate, dtype=np.float32) + noise(seconds * rate, scale=0.02)


def whisper_on_ort(models):
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    return [kind.from_pretrained(models / "speech-model") for kind in (ORTModelForSpeechSeq2Seq, AutoProcessor)]


@BOTH
@pytest.mark.parametrize(("merged", "beams"), [(True, 1), (True, 2), (False, 1), (False, 2)])
def test_optimum_listens(backend, merged, beams, models, tmp_path, monkeypatch):
    monkeypatch.chdir(models)
    search = {"language": "en", "num_beams": beams, "max_new_tokens": TOKENS}
    theirs, processor = whisper_on_ort(models)
    features = processor(hum(2, 16000), sampling_rate=16000, return_tensors="pt")
    _, listener = optimum_models(backend, tmp_path, merged)
    assert (listener.decoder_with_past is None) == merged
    assert_same_scores(listener, theirs, backend, **features, **search)
    assert runs_on(backend, tmp_path) >= 1 + TOKENS


@BOTH
def test_the_transcription_example(backend, models, tmp_path):
    import soundfile

    samples = hum(31, 16000)
    soundfile.write(tmp_path / "hum.wav", np.stack([samples, samples], 1), 16000, "FLOAT")
    example = [sys.executable, ROOT / "examples/transcribe.py", models / "speech-model", tmp_path / "hum.wav"]
    done = run(*example, "--language", "en", *as_arguments(backend, tmp_path))
    theirs, processor = whisper_on_ort(models)
    features = processor(np.split(samples, [30 * 16000]), sampling_rate=16000, return_tensors="pt")
    texts = processor.batch_decode(theirs.generate(**features, language="en"), skip_special_tokens=True)
    expected = [text.strip() for text in texts]
    assert all(expected)
    assert done.stdout.splitlines() == expected
    assert runs_on(backend, tmp_path) >= 2 * 3


@BOTH
def test_the_chat_example_answers_as_if_it_read_the_whole_chat_again(backend, models, tmp_path):
    import onnxruntime_genai as og

    model, questions = og.Model(str(models / "chat-model")), ["Who are you?", "And then?"]
    tokenizer, messages, expected = og.Tokenizer(model), [], ""
    for question in questions:
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.encode(tokenizer.apply_chat_template(json.dumps(messages), add_generation_prompt=True))
        generator = og.Generator(model, og.GeneratorParams(model))
        generator.append_tokens(prompt)
        for _ in range(TOKENS):
            generator.generate_next_token()
        messages.append({"role": "assistant", "content": tokenizer.decode(generator.get_sequence(0)[len(prompt) :])})
        expected += f"> {messages[-1]['content']}\n"
    example = [sys.executable, ROOT / "examples/chat.py", models / "chat-model", "--tokens", TOKENS, "--context", 128]
    done = run(*example, *as_arguments(backend, tmp_path), typed="\n".join(questions))
    assert done.stdout == expected + "> "
    assert runs_on(backend, tmp_path) >= 2 * TOKENS


def test_the_chat_example_takes_a_model_from_the_hub(tmp_path):
    example = [ROOT / "examples/chat.py", CHAT_MODEL, "--backend", "cpu", "--tokens", 16]
    assert "Paris" in run(*BUILDER_PYTHON, *example, typed="What is the capital of France?", cwd=tmp_path).stdout
