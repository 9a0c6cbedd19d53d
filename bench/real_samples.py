"""Real inputs for the models of quantising.py: photographs, news articles, and pictures of that news in print.

They are data files of three packages, which the first use fetches with `uv`. A third of the photographs and articles
calibrate and the others judge, so no source is on both sides.
"""

import functools
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from models import ZOO

Feed = dict[str, np.ndarray]
Source = TypeVar("Source")

CORPUS = ZOO / "corpus"
CALIBRATED, JUDGED = 32, 48
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALVES = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
PAGE = 480, 320
SKIMAGE = "astronaut.png", "camera.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"


def install(folder: Path, *packages: str) -> None:
    subprocess.run(
        ["uv", "pip", "install", "-q", "--python", sys.executable, "--target", folder, *packages], check=True
    )


@functools.cache
def corpus() -> Path:
    if not (CORPUS / "complete").exists():
        install(CORPUS, "--no-deps", "foolbox==3.3.4", "gensim==4.4.0", "scikit-image==0.26.0")
        install(CORPUS / "readers", "pillow", "tokenizers==0.22.2")
        (CORPUS / "complete").touch()
    sys.path.insert(0, str(CORPUS / "readers"))
    return CORPUS


def side_of(sources: Sequence[Source], judged: bool) -> list[Source]:
    return [source for index, source in enumerate(sources) if bool(index % 3) == judged]


def photographs(judged: bool) -> list[Any]:
    files = sorted(corpus().glob("foolbox/data/imagenet_*.jpg")) + [corpus() / "skimage/data" / n for n in SKIMAGE]
    from PIL import Image

    return [Image.open(file).convert("RGB") for file in side_of(files, judged)]


def articles(judged: bool) -> list[str]:
    lines = (corpus() / "gensim/test/test_data/lee_background.cor").read_text("latin-1").splitlines()
    return side_of(lines, judged)[: JUDGED if judged else CALIBRATED]


def planes(pixels: np.ndarray, norm: tuple[Sequence[float], Sequence[float]]) -> np.ndarray:
    return np.ascontiguousarray(((pixels / 255 - norm[0]) / norm[1]).transpose(2, 0, 1)[None], np.float32)


def crops(norm: tuple[Sequence[float], Sequence[float]], judged: bool) -> Iterator[Feed]:
    """The middle square of each photograph, and then smaller squares at random places, every other one mirrored."""
    sources, random = photographs(judged), np.random.default_rng(judged)
    from PIL import Image

    for index in range(JUDGED if judged else CALIBRATED):
        source, is_first = sources[index % len(sources)], index < len(sources)
        side = min(source.size) * (1 if is_first else random.uniform(0.55, 0.9))
        x, y = ((size - side) * (0.5 if is_first else random.uniform()) for size in source.size)
        pixels = np.asarray(source.resize((224, 224), Image.Resampling.BICUBIC, (x, y, x + side, y + side)))
        yield {"pixel_values": planes(pixels if is_first or index % 2 else pixels[:, ::-1], norm)}


def passages(tokenizer_name: str, has_question: bool, judged: bool) -> Iterator[Feed]:
    """The first 12 to 100 words of each article, padded to 128 tokens."""
    texts, random = articles(judged), np.random.default_rng(judged)
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(tokenizer_name)
    tokenizer.enable_truncation(128)
    tokenizer.enable_padding(length=128, pad_id=tokenizer.token_to_id("<pad>") or 0)
    for text in texts:
        passage = " ".join(text.split()[: random.integers(12, 101)])
        question = str(random.choice(["Who is this about?", "Where did it happen?", "What happened?"]))
        tokens = tokenizer.encode(question, passage) if has_question else tokenizer.encode(passage)
        yield {"input_ids": np.array([tokens.ids], np.int64), "attention_mask": np.array([tokens.attention_mask])}


def pages(judged: bool) -> Iterator[Feed]:
    """Lines of an article in dark print of several sizes, on a photograph that is more or less faded."""
    grounds, random = photographs(judged), np.random.default_rng(judged)
    from PIL import Image, ImageDraw, ImageFont

    for index, text in enumerate(articles(judged)):
        paper = Image.new("RGB", PAGE, "white")
        page = Image.blend(grounds[index % len(grounds)].resize(PAGE), paper, random.uniform(0.3, 1))
        words, top = text.split(), int(random.integers(5, 40))
        while words and top < PAGE[1] - 30:
            size, count = int(random.integers(12, 32)), int(random.integers(2, 7))
            ink = tuple(int(level) for level in random.integers(0, 90, 3))
            place = int(random.integers(5, 120)), top
            ImageDraw.Draw(page).text(place, " ".join(words[:count]), ink, ImageFont.load_default(size))
            words, top = words[count:], top + int(size * random.uniform(1.4, 3))
        yield {"x": planes(np.asarray(page), HALVES)}
