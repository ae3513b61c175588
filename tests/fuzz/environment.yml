# The compiler for the presets `sanitize` and `libcxx`. `make` installs it into .env-clang/.
name: onnxcut-clang
channels:
  - conda-forge
dependencies:
  - clangxx=22.1.0
  - compiler-rt=22.1.0
  - llvm-tools=22.1.0
  - libstdcxx-devel_linux-64=15.3.0
  - libgcc-devel_linux-64=15.3.0
  - libcxx-devel=22.1.0
  - sysroot_linux-64=2.28
