# The Python that `make accept-packages` puts into its Debian 11 root.
name: onnxcut-debian
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - numpy==2.2.6
