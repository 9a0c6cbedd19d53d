"""Speech to text with Whisper, through Optimum.

pip install optimum-onnx "transformers<5" torch scipy soundfile
python examples/transcribe.py openai/whisper-tiny speech.wav --backend cpu

The model is a name on the Hugging Face hub, or a folder. One that is not ONNX yet is exported at each start, which this
spares: optimum-cli export onnx --model openai/whisper-tiny FOLDER
"""

import argparse

import numpy as np
import onnxruntime_ep_hexbridge
import soundfile
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
from scipy.signal import resample_poly
from transformers import AutoProcessor


def read_mono(path: str, rate: int) -> np.ndarray:
    samples, recorded_rate = soundfile.read(path, dtype="float32", always_2d=True)
    return resample_poly(samples.mean(axis=1), rate, recorded_rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a folder, or a name on the hub")
    parser.add_argument("audio", help="a WAV, FLAC, Ogg or MP3 file")
    parser.add_argument("--backend", choices=["htp", "cpu"], default="htp", help="htp is the NPU, or its emulator")
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE", help="a provider option")
    parser.add_argument("--language", help="such as en; without it, the model detects the language")
    parser.add_argument("--beams", type=int, default=1)
    args = parser.parse_args()

    onnxruntime_ep_hexbridge.register()
    options = {"backend_type": args.backend} | dict(option.split("=", 1) for option in args.option)
    model = ORTModelForSpeechSeq2Seq.from_pretrained(
        args.model, provider="QNNExecutionProvider", provider_options=options
    )
    processor = AutoProcessor.from_pretrained(args.model)

    # Whisper hears 30 seconds at a time. A word that lies across a cut may be lost.
    rate, window = processor.feature_extractor.sampling_rate, processor.feature_extractor.n_samples
    samples = read_mono(args.audio, rate)
    for start in range(0, len(samples), window):
        features = processor(samples[start : start + window], sampling_rate=rate, return_tensors="pt").input_features
        tokens = model.generate(features, language=args.language, num_beams=args.beams)
        print(processor.decode(tokens[0], skip_special_tokens=True).strip(), flush=True)


if __name__ == "__main__":
    main()
