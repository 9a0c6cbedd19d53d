hexbridge_part(partition USES device program onnx)
