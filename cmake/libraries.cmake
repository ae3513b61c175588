# Finds the libraries, and sets ${onnx_libraries}, ${hash_tables}, and ${onnx_headers} to the folders of ONNX's headers.
find_package(Threads REQUIRED)
# Only the linker needs -pthread. Layers that were compiled with it could not share the others' precompiled header.
set_property(TARGET Threads::Threads PROPERTY INTERFACE_COMPILE_OPTIONS "")
find_package(nlohmann_json REQUIRED CONFIG)
find_package(miniz REQUIRED CONFIG)
find_package(CLI11 REQUIRED CONFIG)
find_package(spdlog REQUIRED CONFIG)
find_package(mimalloc REQUIRED CONFIG)
find_library(LEPTONICA_LIBRARY leptonica REQUIRED)
find_path(LEPTONICA_INCLUDE_DIR leptonica/allheaders.h REQUIRED)

# Only their headers, so that there is no library to load or to install.
set(spdlog_headers "$<BUILD_LOCAL_INTERFACE:$<COMPILE_ONLY:spdlog::spdlog_header_only>;fmt::fmt-header-only>")

if(ONNXCUT_SOURCES)
  include(cmake/static_libraries.cmake)
  set(onnx_libraries onnx)
  set(hash_tables abseil)
else()
  find_package(ONNX 1.22 REQUIRED CONFIG)
  find_package(absl REQUIRED CONFIG)
  find_package(re2 REQUIRED CONFIG)
  get_target_property(onnx_headers ONNX::onnx_proto INTERFACE_INCLUDE_DIRECTORIES)
  set(onnx_libraries ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
  # Abseil comes with protobuf. Its tables stay fast on graphs that outgrow the processor's caches.
  set(hash_tables absl::flat_hash_map absl::flat_hash_set absl::inlined_vector)
endif()

if(LINUX)
  # Each shared library adds to the time to start, and protobuf's package names dozens that nothing calls.
  add_link_options(LINKER:--as-needed)
  if(ONNXCUT_SOURCES)
    add_link_options($<$<CXX_COMPILER_ID:GNU>:-static-libstdc++> LINKER:--gc-sections)
    # The helpers for _Float16 are in libgcc_s only from GCC 12 on. Its unwinder stays shared: a process must have one.
    string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -lgcc")
  endif()
endif()
