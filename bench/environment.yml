# The tools that onnxcut is measured against. `make bench` installs them into .env-bench/.
name: onnxcut-bench
channels:
  - conda-forge
dependencies:
  - python=3.12
  - time=1.9 # GNU time
  - pip
  - pip:
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - onnxscript==0.7.2
      - onnxsim==0.8.1
      - onnxslim==0.1.101
      - numpy==2.4.6
      - pillow==11.3.0
