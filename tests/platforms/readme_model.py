"""The model that the checks of installed packages run: y = Relu(x) + x, for any number of rows of four."""

import onnx.parser

TEXT = '<ir_version: 10, opset_import: ["": 21]> g (float[n,4] x) => (float[n,4] y) { r = Relu(x) y = Add(r, x) }'


def model():
    return onnx.parser.parse_model(TEXT)
