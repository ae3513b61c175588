# onnxcut_embed_recipes(TARGET)
# Compiles recipes/*.json into TARGET, as the function builtin_recipes().
function(onnxcut_embed_recipes target)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/recipes/*.json)
  list(FILTER files EXCLUDE REGEX "\\.schema\\.json$")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    file(READ ${file} json)
    string(APPEND entries "{\"${name}\", R\"recipe(${json})recipe\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT builtin_recipes.cpp @ONLY CONTENT [[
#include "steps/steps.h"
std::vector<onnxcut::BuiltinRecipe> onnxcut::builtin_recipes() { return {
@entries@}; }
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/builtin_recipes.cpp)
endfunction()
