# The chips' toolchains. `make accept-chips` installs this into .env-chips/, and then without-dependencies.txt.
name: onnxcut-chips
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu=2.4
  - numpy=1.26
  - setuptools=80.10.2 # rknn-toolkit2 imports pkg_resources
  - pip
  - pip:
      - numpy==1.26.4
      - protobuf==4.25.4
      - onnx==1.18.0
      - ml_dtypes==0.5.1 # for ONNX Runtime's quantizer
      - onnxruntime==1.26.0
      - ethos-u-vela==5.2.0
      - psutil==7.2.2
      - ruamel.yaml==0.19.1
      - scipy==1.17.1
      - tqdm==4.70.2
      - opencv-python-headless==4.11.0.86
      - fast-histogram==0.14
      - pillow==13.1.0
