# Everything that builds, tests and lints onnxcut. `make` installs it into .env/.
name: onnxcut
channels:
  - conda-forge
runtime-wheel: onnxruntime==1.32.0 # what onnxcut runs; see scripts/install_env.py
dependencies:
  - libonnx=1.22.0
  - onnxruntime-cpp ==1.24.2 *_cpu # for its headers
  - libprotobuf=7.35.1
  - re2=2025.11.05
  - nlohmann_json=3.12.0
  - cli11=2.7.2
  - spdlog=1.17.0
  - mimalloc=3.2.7 # the release that mold needs
  - miniz=3.1.1
  - leptonica=1.87.0
  - lerc ==4.0.0 h27087fc_0 # libtiff loads it; later builds need a newer libstdc++ than manylinux_2_28 allows
  - zlib=1.3.2
  - gtest=1.17.0
  - gmock=1.17.0
  - cxx-compiler=2.0.0
  - sysroot_linux-64=2.28 # the oldest glibc that the wheel and the archive run on
  - cmake=4.4.4
  - ninja=1.13.2
  - mold=2.40.4
  - ccache=4.14
  - patchelf=0.19.2
  - graphviz=14.1.2
  - clang-tools=22.1.0
  - clang-22=22.1.0 # the headers that clang-tidy needs
  - python=3.12
  - pip
  - pip:
      - onnx==1.21.0 # the last release that installs the backend test models
      - onnxruntime==1.24.2 # tests run results in this and in that of tests/newest
      - nanobind==3.1.0
      - numpy==2.2.6
      - pillow==11.3.0
      - jsonschema==4.26.0
      - pytest==8.4.2
      - pytest-xdist==3.8.0
      - ruff==0.17.8
      - auditwheel==6.8.2
      - mypy==2.5.0
      - types-PyYAML
      - types-protobuf
