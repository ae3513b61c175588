# TensorFlow, Paddle and their converters to ONNX. `make zoo-exports` installs them into .env-exporters/.
name: onnxcut-exporters
channels:
  - conda-forge
dependencies:
  - python=3.12
  - setuptools=80.10.2 # Paddle imports it
  - pip
  - pip:
      - numpy==1.26.4
      - onnx==1.21.0
      - onnxruntime==1.24.2
      - tensorflow-cpu==2.21.0
      - tf2onnx==1.17.0
      - paddlepaddle==2.6.2
      - paddle2onnx==1.3.1
