# The exporters of the language and speech models. `make accept-language` installs it into .env-language/.
name: onnxcut-language
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch ==2.10.0 cpu*
  - time
  - pip
  - pip:
      - numpy==2.5.4
      - onnx==1.21.0
      - onnx-ir==1.2.0
      - onnxruntime==1.32.0
      - onnxruntime-genai==0.12.2 # later ones need transformers 5, which Optimum refuses
      - optimum-onnx==0.1.0
      - transformers==4.57.6
