# Compiles Abseil, protobuf, ONNX and RE2 as static libraries, from the folder that scripts/fetch_sources.py fills.
# conda-forge has them only as shared libraries, and only for libstdc++. Their sources come without their CMake projects.
cmake_path(ABSOLUTE_PATH ONNXCUT_SOURCES NORMALIZE OUTPUT_VARIABLE root)

# Their headers are not SYSTEM, so that they come before those of the same libraries in an environment.
function(onnxcut_static_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" "SOURCES;HEADERS;USES")
  add_library(${name} STATIC ${library_SOURCES})
  target_include_directories(${name} PUBLIC ${library_HEADERS})
  target_link_libraries(${name} PUBLIC ${library_USES} Threads::Threads)
  target_compile_options(${name} PRIVATE -w -ffunction-sections -fdata-sections -fvisibility=hidden)
endfunction()

file(STRINGS ${root}/abseil/sources.txt sources)
list(TRANSFORM sources PREPEND ${root}/abseil/)
onnxcut_static_library(abseil SOURCES ${sources} HEADERS ${root}/abseil
  USES "$<$<PLATFORM_ID:Darwin>:$<LINK_LIBRARY:FRAMEWORK,CoreFoundation>>")

# The lite runtime has no descriptors to register as a program starts.
block()
  set(protobuf_SOURCE_DIR ${root}/protobuf)
  include(${root}/protobuf/src/file_lists.cmake)
  set(utf8_range ${root}/protobuf/third_party/utf8_range)
  set_source_files_properties(${utf8_range}/utf8_range.c PROPERTIES LANGUAGE CXX)
  onnxcut_static_library(protobuf SOURCES ${libprotobuf_lite_srcs} ${utf8_range}/utf8_range.c
    HEADERS ${root}/protobuf/src ${utf8_range} USES abseil)
endblock()

# protoc runs now, because onnx_fields.cmake reads its header. It must be of protobuf's own release.
find_program(ONNXCUT_PROTOC protoc REQUIRED)
set(protoc_output ${PROJECT_BINARY_DIR}/onnx_proto)
if(NOT EXISTS ${protoc_output}/onnx/onnx-ml.pb.h OR ${root}/onnx/onnx/onnx-ml.proto IS_NEWER_THAN ${protoc_output}/onnx/onnx-ml.pb.h)
  file(MAKE_DIRECTORY ${protoc_output})
  execute_process(COMMAND_ERROR_IS_FATAL ANY WORKING_DIRECTORY ${root}/onnx
    COMMAND ${ONNXCUT_PROTOC} --cpp_out=${protoc_output} onnx/onnx-ml.proto onnx/onnx-data.proto onnx/onnx-operators-ml.proto)
endif()
file(GLOB_RECURSE sources ${protoc_output}/*.cc ${root}/onnx/*.cc)
list(FILTER sources EXCLUDE REGEX "/onnx/onnx/(test/|cpp2py_export)")
set(onnx_headers ${protoc_output} ${root}/onnx)
onnxcut_static_library(onnx SOURCES ${sources} HEADERS ${onnx_headers} USES protobuf)
target_compile_definitions(onnx PUBLIC ONNX_NAMESPACE=onnx ONNX_ML=1 ONNX_USE_LITE_PROTO __ONNX_NO_DOC_STRINGS)
target_precompile_headers(onnx PRIVATE <onnx/defs/schema.h>)
file(STRINGS ${root}/onnx/version.txt ONNX_VERSION)

file(GLOB sources ${root}/re2/re2/*.cc)
onnxcut_static_library(re2 SOURCES ${sources} ${root}/re2/util/rune.cc ${root}/re2/util/strutil.cc HEADERS ${root}/re2)
add_library(re2::re2 ALIAS re2)
