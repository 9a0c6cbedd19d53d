"""Seven programs, as the users of seven packages write them: python package_programs.py NAME

None knows of Hexbridge. Each reads its files from the working folder, and saves its answers in answer.npz.
"""

import sys
import wave
from pathlib import Path

import numpy as np

SENTENCES = ["Where is the cat?", "A kitten sleeps here.", "Taxes rose."]


def magika():
    from magika import Magika

    files = [Path(__file__).read_bytes(), b'{"name": "hexagon", "sides": [1, 2, 3, 4, 5, 6], "regular": true}\n']
    results = list(map(Magika().identify_bytes, files))
    return {"labels": [str(one.output.label) for one in results], "scores": [one.score for one in results]}


def fastembed():
    from fastembed import TextEmbedding

    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path="minilm")
    return {"vectors": list(model.embed(SENTENCES))}


def chromadb():
    import chromadb

    collection = chromadb.Client(chromadb.Settings(anonymized_telemetry=False)).create_collection("sentences")
    collection.add(ids=["kitten"], documents=SENTENCES[1:2])
    found = collection.query(query_texts=SENTENCES[:1], n_results=1, include=["distances", "embeddings"])
    return {"distances": found["distances"], "vectors": found["embeddings"]}


def rapidocr():
    import cv2
    from rapidocr import RapidOCR

    picture = np.full((64, 320, 3), 255, np.uint8)
    cv2.putText(picture, "Hexagon 73", (12, 44), cv2.FONT_HERSHEY_SIMPLEX, 1.3, (0, 0, 0), 2, cv2.LINE_AA)
    # The detector would enlarge the picture to 736 rows, which is too much for the emulator.
    result = RapidOCR(params={"Det.limit_side_len": 64})(picture)
    return {"texts": result.txts, "scores": result.scores, "boxes": result.boxes}


def piper():
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(sys.argv[2] if sys.argv[2:] else "voice.onnx", "voice.onnx.json")
    chunks = voice.synthesize("Hello.", SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return {"sound": np.concatenate([chunk.audio_float_array for chunk in chunks])}


def kokoro():
    from kokoro_onnx import Kokoro

    return {"sound": Kokoro("kokoro.onnx", "voices.npz").create("Hello.", voice="plain", trim=False)[0]}


def faster_whisper():
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    with wave.open("speech.wav") as file:
        sound = np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(np.float32) / 32768
    spans = [[span["start"], span["end"]] for span in get_speech_timestamps(sound, speech_pad_ms=30)]
    return {"spans": spans, "chances": get_vad_model()(sound[: len(sound) // 512 * 512])}


def speech():
    """No program under test: it makes what the voice detector hears."""
    from piper import PiperVoice, SynthesisConfig

    plain = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    (chunk,) = PiperVoice.load("voice.onnx").synthesize("Your battery is low.", plain)
    places = np.arange(0, len(chunk.audio_int16_array), chunk.sample_rate / 16000).astype(int)
    with wave.open("speech.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.pad(chunk.audio_int16_array[places], 8000).tobytes())
    return {}


if __name__ == "__main__":
    np.savez("answer.npz", **globals()[sys.argv[1]]())
