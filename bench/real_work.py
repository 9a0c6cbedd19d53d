#!/usr/bin/env python3
"""Time three applications on our CPU backend and on ONNX Runtime's CPU provider: real_work.py shapes ocr speech

shapes   MiniLM at 120 shapes, in batches of 1 to 3 with 5 to 63 tokens; a second run of each shows what planning costs
ocr      RapidOCR from a cold start: it opens its three models, and reads a page of twelve lines
speech   Piper speaks three sentences, and whisper-tiny writes them down

Each turn is a fresh process with one thread, and the engines take turns. A time is the median of the turns' processor
times, and includes all planning. Only `ocr` counts the opening of the sessions too. Every turn's answers are checked.

Needs the packages of tests/requirements-applications.txt. The first run of `speech` also needs `optimum-onnx`.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import models
import numpy as np
import onnxruntime as ort
import onnxruntime_ep_hexbridge

PAGE = [
    "Harbour Supplies",
    "Invoice 20417",
    "Delivered to the lighthouse on the north pier",
    "Rope, 40 metres",
    "Two tins of white paint and a wide brush",
    "Lamp oil",
    "A brass bell with a bracket for the wall",
    "Twelve wicks",
    "Weather charts for the coming winter",
    "Total 386.50",
    "Please pay within thirty days of delivery",
    "Thank you",
]
SENTENCES = [
    "Your battery is low.",
    "Turn left at the next corner, and then follow the river until you see the old bridge near the station.",
    "The meeting has moved to the small room on the second floor, so please bring your own chair and a warm coat.",
]
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
WHISPER = models.ZOO / "whisper-tiny-with-past"
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


class Clock:
    """Sums the processor time of each part of a job."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, part: str) -> Iterator[None]:
        began = time.process_time()
        yield
        self.seconds[part] += time.process_time() - began


def open_session(path: Path | str) -> ort.InferenceSession:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    return ort.InferenceSession(path, settings, ["CPUExecutionProvider"], enable_fallback=0)


def expect_words(got: list[str], expected: list[str]) -> None:
    ours, theirs = ([re.findall("[a-z0-9]+", line.lower()) for line in lines] for lines in (got, expected))
    if ours != theirs:
        raise ValueError(f"the answer is wrong: {got}")


def shapes(clock: Clock) -> list[np.ndarray]:
    path, feed = models.load("minilm-dynamic")
    every_shape = [(batch, length) for batch in (1, 2, 3) for length in range(5, 64)]
    feeds = [models.reshaped(feed, *shape) for shape in np.random.default_rng(0).permutation(every_shape)[:120]]
    session = open_session(path)
    answers = []
    for one in feeds:
        for part in ("MiniLM at 120 new shapes", "each of them a second time"):
            with clock.timing(part):
                answers += session.run(None, one)
    return answers


def ocr(clock: Clock) -> list[np.ndarray]:
    import cv2
    import rapidocr.inference_engine.onnxruntime  # RapidOCR would import it later, on the clock.

    cv2.setNumThreads(1)
    page = np.full((736, 960, 3), 255, np.uint8)
    for row, line in enumerate(PAGE):
        cv2.putText(page, line, (40, 60 + 56 * row), cv2.FONT_HERSHEY_SIMPLEX, 1.1, (0, 0, 0), 2, cv2.LINE_AA)
    settings = {"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.log_level": "error"}
    with clock.timing("RapidOCR from a cold start"):
        result = rapidocr.RapidOCR(params=settings)(page)
    expect_words(result.txts, PAGE)
    return [np.array(result.scores), result.boxes]


def speak(clock: Clock) -> list[np.ndarray]:
    from huggingface_hub import hf_hub_download
    from piper import PiperConfig, PiperVoice, SynthesisConfig

    model, config = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    voice = PiperVoice(session=open_session(model), config=PiperConfig.from_dict(json.loads(Path(config).read_text())))
    voice.phonemize("Load the dictionary.")
    plain = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    with clock.timing("Piper speaks"):
        return [np.concatenate([c.audio_float_array for c in voice.synthesize(text, plain)]) for text in SENTENCES]


def listen(clock: Clock, sounds: list[np.ndarray]) -> list[str]:
    from faster_whisper.feature_extractor import FeatureExtractor
    from tokenizers import Tokenizer

    encoder, first, later = (
        open_session(WHISPER / f"{name}_model.onnx") for name in ("encoder", "decoder", "decoder_with_past")
    )
    tokenizer = Tokenizer.from_file(str(WHISPER / "tokenizer.json"))
    end = tokenizer.token_to_id("<|endoftext|>")
    texts = []
    for sound in sounds:
        # Piper speaks at 22,050 Hz, and Whisper hears 30 seconds at 16,000 Hz.
        heard = np.interp(np.arange(480_000) * 22_050 / 16_000, np.arange(len(sound)), sound, right=0)
        features = FeatureExtractor()(heard.astype(np.float32))[None, :, :3000]
        with clock.timing("Whisper listens"):
            values = {"encoder_hidden_states": encoder.run(None, {"input_features": features})[0]}
            session, fresh, tokens = first, [tokenizer.token_to_id(token) for token in PROMPT], []
            while fresh != [end] and len(tokens) < 64:
                start = len(PROMPT) + len(tokens) - len(fresh)
                values |= {"input_ids": np.array([fresh]), "cache_position": np.arange(start, start + len(fresh))}
                results = session.run(None, {port.name: values[port.name] for port in session.get_inputs()})
                for port, result in zip(session.get_outputs(), results, strict=True):
                    values[port.name.replace("present", "past_key_values")] = result
                session, fresh = later, [int(values["logits"][0, -1, : end + 1].argmax())]
                tokens += fresh
        texts.append(tokenizer.decode(tokens))
    return texts


def speech(clock: Clock) -> list[np.ndarray]:
    if not (WHISPER / "decoder_with_past_model.onnx").exists():
        from optimum.exporters.onnx import main_export

        main_export("openai/whisper-tiny", WHISPER, task="automatic-speech-recognition-with-past", do_validation=False)
    sounds = speak(clock)
    expect_words(listen(clock, sounds), SENTENCES)
    return sounds


JOBS = {"shapes": shapes, "ocr": ocr, "speech": speech}


def take_turn(job: str, engine: str) -> tuple[dict[str, float], list[np.ndarray]]:
    if engine != "ort":
        onnxruntime_ep_hexbridge.register(engine)
    clock = Clock()
    answers = JOBS[job](clock)
    return clock.seconds, answers


def compare(pool: ProcessPoolExecutor, job: str, rounds: int) -> list[float]:
    """Print a row for each part of the job, and return how many times as fast as ONNX Runtime each is."""
    turns: dict[str, list[dict[str, float]]] = {"ort": [], "cpu": []}
    for _ in range(rounds):
        answers = {}
        for engine, times in turns.items():
            seconds, answers[engine] = pool.submit(take_turn, job, engine).result()
            times.append(seconds)
        if (error := models.distance(answers["cpu"], answers["ort"])) > 1e-3:
            raise ValueError(f"the answers of {job} are {error:.2g} from ONNX Runtime's")
    ratios = []
    for part in turns["ort"][0]:
        theirs, ours = (statistics.median(seconds[part] for seconds in times) for times in turns.values())
        ratios.append(theirs / ours)
        print(f"{part:28}ours {ours:6.3f} s   ONNX Runtime {theirs:6.3f} s   ratio {ratios[-1]:.2f}", flush=True)
    return ratios


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--at-least", type=float, default=0, help="fail if any ratio is below this")
    args = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle threads would spin on the clock.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        ratios = [ratio for job in args.jobs for ratio in compare(pool, job, args.rounds)]
    return min(ratios) < args.at_least


if __name__ == "__main__":
    sys.exit(main())
