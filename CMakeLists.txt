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

find_package(Threads REQUIRED)
find_package(ONNX 1.22 REQUIRED CONFIG)
find_package(onnxruntime REQUIRED CONFIG)
find_package(re2 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)
find_package(CLI11 REQUIRED CONFIG)
find_package(spdlog REQUIRED CONFIG)

include(cmake/layer.cmake)

# Each layer uses only those that it names, and what they use.
onnxcut_layer(src/base)

onnxcut_layer(src/tensor USES base)

onnxcut_layer(src/sym USES base)

onnxcut_layer(src/ir USES tensor sym)

onnxcut_layer(src/io USES ir LIBRARIES ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf Threads::Threads)

onnxcut_layer(src/ops USES ir)

onnxcut_layer(src/data USES io)

onnxcut_layer(src/infer USES io ops LIBRARIES ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

onnxcut_layer(src/eval USES io ops LIBRARIES onnxruntime::onnxruntime)

onnxcut_layer(src/rewrite USES infer eval)

onnxcut_layer(passes/fold USES rewrite)

onnxcut_layer(passes/simplify USES fold)

onnxcut_layer(passes/nms USES rewrite)

if(ONNXCUT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
