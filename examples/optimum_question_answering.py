"""Question answering through Optimum, unchanged but for `register()`.

pip install "optimum-onnx" "transformers<5" torch
python examples/optimum_question_answering.py [QnnCpu.dll | QnnHtp.dll]
"""

import sys

import onnxruntime
import onnxruntime_ep_hexbridge
from optimum.onnxruntime import ORTModelForQuestionAnswering
from transformers import AutoTokenizer, pipeline

MODEL = "deepset/roberta-base-squad2"
PASSAGE = "The canal was opened in 1822 and is 97 kilometres long. Thomas Telford built it to join the two coasts."
QUESTIONS = ["Who built the canal?", "How long is it?", "In which year was the canal opened to ships?"]


def main(backend: str) -> None:
    onnxruntime_ep_hexbridge.register()
    # Optional: it turns any node that would run elsewhere into an error.
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    model = ORTModelForQuestionAnswering.from_pretrained(
        MODEL,
        export=True,
        provider="QNNExecutionProvider",
        provider_options={"backend_path": backend},
        session_options=settings,
    )
    answer = pipeline("question-answering", model=model, tokenizer=AutoTokenizer.from_pretrained(MODEL))
    for question in QUESTIONS:
        print(question, answer(question=question, context=PASSAGE)["answer"], flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "QnnCpu.dll")
