"""Makes real ONNX models to test and measure onnxcut on."""
