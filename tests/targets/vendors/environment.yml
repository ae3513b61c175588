# The toolchains of Qualcomm, MNN and TensorRT-RTX. `make accept-operators` installs this into .env-vendors/, and then
# without-dependencies.txt.
name: onnxcut-vendors
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - onnx==1.21.0 # the last one that installs its operator tests
      - onnxruntime==1.32.0
      - onnxruntime-qnn==2.9.0
      - pillow==11.3.0
      - pytest==8.4.2
