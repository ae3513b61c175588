# Compiles a target's sources as one translation unit, which halves the time to build and to lint it.
# So a name that is local to one file must not be defined again in another file of the layer.
function(onnxcut_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ONNXCUT_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  # GCC takes the sources for headers then, in which an unnamed namespace would be a mistake.
  target_compile_options(${target} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>")
endfunction()

# onnxcut_layer(FOLDER [USES layer...] [LIBRARIES target...])
# Makes the static library onnxcut_<last part of FOLDER> from the sources under FOLDER.
function(onnxcut_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LIBRARIES")
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(TRANSFORM layer_USES PREPEND onnxcut_)
  add_library(onnxcut_${name} STATIC ${sources})
  onnxcut_unity_build(onnxcut_${name})
  target_include_directories(onnxcut_${name} PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/src;${PROJECT_SOURCE_DIR}/passes>")
  target_link_libraries(onnxcut_${name} PUBLIC ${layer_USES} PRIVATE ${layer_LIBRARIES})
  # Weights that we compute must be the same bits on every machine.
  target_compile_options(onnxcut_${name} PRIVATE -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
  # Position-independent code would otherwise inline no function that another file can see.
  target_compile_options(onnxcut_${name} PRIVATE -fno-semantic-interposition)
  # GCC raises these falsely, inside its own library and at braced lists in conditional expressions.
  target_compile_options(onnxcut_${name} PRIVATE
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-array-bounds;-Wno-dangling-pointer;-Wno-free-nonheap-object;-Wno-maybe-uninitialized>")
  # The standard library's headers would take a quarter of the time to compile each file.
  get_property(layers GLOBAL PROPERTY ONNXCUT_LAYERS)
  if(layers)
    list(GET layers 0 first)
    target_precompile_headers(onnxcut_${name} REUSE_FROM ${first})
  else()
    target_precompile_headers(onnxcut_${name} PRIVATE <algorithm> <array> <cmath> <deque> <functional> <limits> <map>
      <memory> <numeric> <optional> <ranges> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector>)
  endif()
  set_property(GLOBAL APPEND PROPERTY ONNXCUT_LAYERS onnxcut_${name})
endfunction()
