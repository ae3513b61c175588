# The real converters, for `make accept-targets`, which installs them into .env-targets/.
name: onnxcut-targets
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - onnx2tf==2.6.9 # pins onnx, onnxruntime, numpy and LiteRT
      - openvino==2026.5.1
      - pillow==11.3.0
