# The component "python" is the whole package: the sources, the extension, the program and all their libraries.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind REQUIRED CONFIG HINTS ${Python_SITELIB}/nanobind/cmake)

# conda-forge's compiler does not look where Debian's Python keeps its pyconfig.h.
add_compile_options(-idirafter/usr/include)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# A domain of our own keeps nanobind's state apart from that of other extensions, onnx's among them.
nanobind_add_module(_core STABLE_ABI NB_DOMAIN onnxcut NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE onnxcut_inspect onnxcut_steps)
target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

install(DIRECTORY onnxcut DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
onnxcut_install_bundle(python FOLDER onnxcut PROGRAM onnxcut MODULE _core)
if(SKBUILD)
  install(PROGRAMS command.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME onnxcut COMPONENT python EXCLUDE_FROM_ALL)
endif()
