find_package(GTest REQUIRED CONFIG)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.cpp)
get_property(layers GLOBAL PROPERTY ONNXCUT_LAYERS)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE ${layers} ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf GTest::gtest_main)
# Optimising the tests would double the time to build them and save none.
target_compile_options(unit_tests PRIVATE -O0)
add_test(NAME unit_tests COMMAND unit_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

if(ONNXCUT_FUZZERS)
  file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/*.cpp)
  foreach(source IN LISTS fuzzers)
    cmake_path(GET source STEM name)
    add_executable(fuzz_${name} ${source})
    target_link_libraries(fuzz_${name} PRIVATE ${layers})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()

# ONNX's own test models, which its Python package installs beside the library.
file(GLOB backend_data ${ONNX_DIR}/../../python3*/site-packages/onnx/backend/test/data)
list(POP_BACK backend_data newest_backend_data)
set_source_files_properties(unit/proofs/backend_test.cpp PROPERTIES
  COMPILE_DEFINITIONS "ONNX_BACKEND_DATA=\"${newest_backend_data}\"")
