hexbridge_part(session USES client onnx passes)
