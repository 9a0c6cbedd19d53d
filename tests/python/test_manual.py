"""The manual: its links, and the commands of docs/guides.md, which run as they are written on tiny models."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_qnn
import pytest
from command_line import hexbridge, saved
from float_models import closeness, operators, weights
from support import TOLERANCE, assert_close, cnn_model, log_text, noise, parse, profile_rows, reference

ROOT = Path(__file__).parents[2]
NEEDS_SOURCES = pytest.mark.skipif(not (ROOT / "src").is_dir(), reason="a package is tested without the sources")
DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "csharp/README.md", *DOCS]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
GUIDES = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/guides.md").read_text("utf-8"), re.S | re.M))

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def links(text):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


def anchors(page):
    headings = re.findall("^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@NEEDS_SOURCES
def test_every_link_resolves():
    broken = []
    for page in PAGES:
        for link in links(prose(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


@NEEDS_SOURCES
def test_the_readme_lists_every_page():
    table = prose(ROOT / "README.md").split("## Manual")[1]
    assert {f"docs/{page.name}" for page in DOCS} - set(links(table)) == set()


def blocks(title, language):
    return [text for kind, text in BLOCK.findall(GUIDES[title]) if kind == language]


def commands(title):
    return [shlex.split(line) for block in blocks(title, "sh") for line in block.splitlines()]


def run(*words, typed=b"", **variables):
    done = subprocess.run([*map(str, words)], input=typed, capture_output=True, timeout=900, env=os.environ | variables)
    said = log_text(done.stdout) + log_text(done.stderr)
    assert done.returncode == 0, said[-3000:]
    return said


def follow(title):
    """Runs the guide's commands, each of which must succeed, and returns what each printed."""
    printed = []
    for program, *words in commands(title):
        assert program == "hexbridge"
        if words[0] == "python":  # the launcher needs a process of its own
            printed.append(run(sys.executable, "-m", "onnxruntime_ep_hexbridge", *words))
        else:
            outcome = hexbridge(*words)
            assert outcome.code == 0, outcome.out + outcome.err
            printed.append(outcome.out)
    return [" ".join(text.split()) for text in printed]


def test_speeding_up_an_application():
    saved(cnn_model())
    saved(cnn_model(), "other.onnx")
    Path("app.py").write_text(
        "import numpy, onnxruntime\n"
        "for name in 'model.onnx', 'other.onnx':\n"
        "    session = onnxruntime.InferenceSession(name, providers=['CPUExecutionProvider'])\n"
        "    session.run(None, {'x': numpy.ones((1, 3, 8, 8), 'f')})\n"
    )
    every, timed, chosen = follow("Speed up an application that you did not write")
    on_npu = re.compile(r"(\w+)\.onnx: all \d+ nodes on the NPU [^%]* 100%")
    assert sorted(on_npu.findall(every)) == ["model", "other"]
    assert "NPU" in timed
    assert on_npu.findall(chosen) == ["model"]


def test_shipping_a_model():
    title, model, feed = "Ship a model for a Snapdragon laptop", cnn_model("batch"), {"x": noise(2, 3, 8, 8)}
    saved(model)
    np.savez("sample.npz", **feed)
    follow(title)
    Path("model.onnx").unlink()
    assert sorted(os.listdir()) == ["model_ctx.onnx", "model_ctx_qnn.bin", "sample.npz"]
    (program,) = blocks(title, "python")
    exec(program, names := {})
    assert_close(names["outputs"], reference(model, feed), TOLERANCE["htp"])


def test_quantising():
    # Its weights dominate its cost, so a quantised form is the cheapest.
    title, text = "Quantise a model", "(float[8,512] x) => (float[8,512] y) { y = MatMul(x, w) }"
    model = parse(text, w=weights(512, 512))
    saved(model)
    feeds = [{"x": noise(8, 512, seed=seed)} for seed in range(34)]
    (program,) = blocks(title, "python")
    exec(program, {"feeds": feeds[:32]})
    follow(title)
    small = onnx.load("small.onnx")
    assert "QuantizeLinear" in operators(small)
    assert closeness(small, model, feeds[32:]) > 25


TINY_CHAT_MODEL = """
import sys, torch, transformers
torch.manual_seed(0)
sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
config = transformers.LlamaConfig(vocab_size=49152, num_hidden_layers=1, initializer_range=0.2, **sizes)
tokenizer, llama = transformers.AutoTokenizer.from_pretrained(sys.argv[1]), transformers.LlamaForCausalLM(config)
# It says only plain words, and so never ends its text.
pieces = tokenizer.batch_decode([[token] for token in range(config.vocab_size)])
llama.lm_head.weight.data[[not (piece.isascii() and piece.strip().isalpha()) for piece in pieces]] = 0
llama.save_pretrained(sys.argv[1])
tokenizer.save_pretrained(sys.argv[1])
"""


@pytest.mark.slow
def test_chatting():
    install, export, *chats = commands("Run a chat model")
    assert install[:2] == ["pip", "install"]
    environment = ["uv", "run", "--quiet", "--no-project", "--isolated", "--with", ",".join(install[2:])]
    # A folder of the model's name comes before the hub.
    run(*environment, "python", "-c", TINY_CHAT_MODEL, export[export.index("-m", 2) + 1])
    run(*environment, *export)
    assert json.loads(Path("chat-model/genai_config.json").read_text())["model"]["decoder"]["hidden_size"] == 64
    shutil.copytree(ROOT / "examples", "examples")
    assert [chat[-1] for chat in chats] == ["cpu", "htp"]
    for chat in chats:
        backend, tokens = chat[-1], 3
        options = ["profiling_level=basic", f"profiling_file_path={backend}.csv", "wait_for_npu=1"]
        watched = ["--tokens", tokens, *(f"--option={option}" for option in options)]
        libraries = str(Path(onnxruntime_qnn.__file__).parent)
        said = run(*environment, *chat, *watched, typed=b"Hello\n\n", HEXBRIDGE_QNN_DIR=libraries)
        assert re.match(r"> +[A-Za-z]+", said), said
        mark = "Emulator:" if backend == "htp" else "QNN (execute) time"
        assert sum(row["Event Identifier"].startswith(mark) for row in profile_rows(f"{backend}.csv")) >= tokens
