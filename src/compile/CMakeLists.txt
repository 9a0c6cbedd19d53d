hexbridge_part(compile USES device program onnx SUBFOLDERS tune)
