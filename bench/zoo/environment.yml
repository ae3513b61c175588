# Everything that makes the model zoo. `make zoo` installs it into .env-zoo/, and then without-dependencies.txt.
name: onnxcut-zoo
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch ==2.10.0 cpu*
  - torchvision ==0.25.0 cpu*
  - detectron2 ==0.6 cpu*
  - setuptools=80.10.2 # Detectron2 and YOLOv5 import pkg_resources
  - pip
  - pip:
      - numpy==2.5.4
      - onnx==1.21.0
      - onnxruntime==1.24.2
      - onnxscript==0.7.2
      - onnxsim==0.8.1
      - onnxslim==0.1.99
      - transformers==4.57.6
      - opencv-python-headless==5.1.0.95
      - pandas==3.1.2
      - seaborn==0.13.2
      - scipy==1.18.1
      - loguru==0.8.0
      - psutil==7.2.2
