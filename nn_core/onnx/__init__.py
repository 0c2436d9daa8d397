"""The model file: one ONNX file that stock onnxruntime runs and that we read back."""
