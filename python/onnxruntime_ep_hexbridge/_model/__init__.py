"""Loading, feeding and editing ONNX models."""
