cmake_minimum_required(VERSION 3.25)
project(onnxcut VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

option(ONNXCUT_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ONNXCUT_PYTHON "Build the Python extension" OFF)
option(ONNXCUT_FUZZERS "Build the libFuzzer targets with the tests; needs Clang" OFF)

find_package(Threads REQUIRED)
find_package(ONNX 1.22 REQUIRED CONFIG)
find_package(onnxruntime REQUIRED CONFIG)
find_package(re2 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)
find_package(miniz REQUIRED CONFIG)
find_package(PNG REQUIRED)
find_package(libjpeg-turbo REQUIRED CONFIG)
find_package(CLI11 REQUIRED CONFIG)
find_package(spdlog REQUIRED CONFIG)

include(cmake/bundle.cmake)
include(cmake/embed_recipes.cmake)
include(cmake/layer.cmake)

# Each layer uses only those that it names, and what they use.
onnxcut_layer(src/base)

onnxcut_layer(src/tensor USES base)

onnxcut_layer(src/sym USES base)

onnxcut_layer(src/ir USES tensor sym)

onnxcut_layer(src/io USES ir LIBRARIES ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf Threads::Threads)

onnxcut_layer(src/ops USES ir)

onnxcut_layer(src/data USES io LIBRARIES ONNX::onnx_proto protobuf::libprotobuf miniz::miniz PNG::PNG
  libjpeg-turbo::turbojpeg)

onnxcut_layer(src/flow USES ops)

onnxcut_layer(src/infer USES io ops LIBRARIES ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

onnxcut_layer(src/eval USES io ops LIBRARIES onnxruntime::onnxruntime)

onnxcut_layer(src/rewrite USES infer eval)

onnxcut_layer(passes/fold USES rewrite)

onnxcut_layer(passes/functions USES rewrite)

onnxcut_layer(passes/opset USES functions LIBRARIES ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

onnxcut_layer(passes/simplify USES fold functions)

onnxcut_layer(passes/nms USES rewrite)

onnxcut_layer(passes/targets USES nms)

onnxcut_layer(passes/cut USES infer flow)

onnxcut_layer(passes/static USES flow fold nms opset)

onnxcut_layer(passes/edit USES cut opset verify)

onnxcut_layer(src/recipe USES rewrite LIBRARIES nlohmann_json::nlohmann_json re2::re2)

onnxcut_layer(passes/steps USES
  targets

  recipe

  static

  cut edit

  opset simplify
)
onnxcut_embed_recipes(onnxcut_steps)

onnxcut_layer(src/verify USES recipe data flow)

onnxcut_layer(src/job USES verify edit targets)
set_source_files_properties(src/job/version.cpp PROPERTIES
  COMPILE_DEFINITIONS "ONNXCUT_VERSION=\"${PROJECT_VERSION}\";ONNXCUT_ONNX_VERSION=\"${ONNX_VERSION}\"")

onnxcut_layer(src/inspect USES job fold targets)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(onnxcut ${cli_sources})
target_link_libraries(onnxcut PRIVATE onnxcut_inspect onnxcut_job onnxcut_steps CLI11::CLI11 spdlog::spdlog)
target_compile_options(onnxcut PRIVATE -Wall -Wextra -Wno-missing-field-initializers)

onnxcut_install_bundle(archive FOLDER onnxcut-${PROJECT_VERSION} PROGRAM onnxcut)
install(DIRECTORY docs recipes DESTINATION onnxcut-${PROJECT_VERSION} COMPONENT archive EXCLUDE_FROM_ALL)
install(FILES README.md LICENSE DESTINATION onnxcut-${PROJECT_VERSION} COMPONENT archive EXCLUDE_FROM_ALL)

if(ONNXCUT_PYTHON)
  add_subdirectory(python)
endif()

if(ONNXCUT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/install.cmake)
