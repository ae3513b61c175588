# The component "python" is the whole package: the sources, the extension, the program and all their libraries.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind REQUIRED CONFIG HINTS ${Python_SITELIB}/nanobind/cmake)

# conda-forge's compiler does not look where Debian's Python keeps its pyconfig.h. All of /usr/include would not do:
# libstdc++ would find the headers of a glibc that is newer than the sysroot's, and use what they offer.
file(GLOB debian_folders RELATIVE /usr/include /usr/include/*/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
foreach(folder IN LISTS debian_folders)
  file(COPY /usr/include/${folder}/ DESTINATION debian/${folder})
  add_compile_options(-idirafter${CMAKE_CURRENT_BINARY_DIR}/debian)
endforeach()

# nanobind uses stderr without including this header, which neither libc++ nor Python's limited API includes for it.
add_compile_options("SHELL:-include cstdio")

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# A domain of our own keeps nanobind's state apart from that of other extensions, onnx's among them.
nanobind_add_module(_core STABLE_ABI NB_DOMAIN onnxcut NB_SUPPRESS_WARNINGS ${sources})
onnxcut_unity_build(_core)
target_link_libraries(_core PRIVATE onnxcut_inspect onnxcut_steps ${hash_tables})
target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
# The loader would merge any other symbol with its namesake from another ONNX, protobuf or libstdc++ in the process.
if(APPLE)
  target_link_options(_core PRIVATE LINKER:-exported_symbol,_PyInit__core)
else()
  file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit__core; local: *; };\n")
  target_link_options(_core PRIVATE LINKER:--version-script,${CMAKE_CURRENT_BINARY_DIR}/exports.map)
endif()

install(DIRECTORY onnxcut DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
onnxcut_install_bundle(python FOLDER onnxcut PROGRAM onnxcut MODULE _core)

# nanobind's wheel has its licence among the metadata, and that of its hash map only at the top of a header.
file(GLOB licence ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
file(READ ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h header)
string(REGEX REPLACE "#ifndef.*" "" notice "${header}")
file(CONFIGURE OUTPUT LICENSE.robin_map CONTENT "${notice}" @ONLY)
install(FILES ${licence} ${CMAKE_CURRENT_BINARY_DIR}/LICENSE.robin_map DESTINATION onnxcut/licenses/nanobind
  COMPONENT python EXCLUDE_FROM_ALL)

if(NOT ONNXCUT_SOURCES)
  install(FILES sitecustomize.py DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
endif()
if(SKBUILD)
  install(PROGRAMS command.sh DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME onnxcut COMPONENT python EXCLUDE_FROM_ALL)
endif()
