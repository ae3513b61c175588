# onnxcut_embed_json(TARGET FOLDER HEADER TYPE FUNCTION)
# Compiles FOLDER/*.json into TARGET, as the function that HEADER declares: a list of TYPE, each a name and a text.
function(onnxcut_embed_json target folder header type function)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.json)
  list(FILTER files EXCLUDE REGEX "\\.schema\\.json$")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  list(TRANSFORM files REPLACE "\\.json$" "")
  list(SORT files)  # by name, so that "a" comes before "a-b"
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME name)
    file(READ ${file}.json json)
    string(APPEND entries "{\"${name}\", R\"json(${json})json\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${function}.cpp @ONLY CONTENT [[
#include "@header@"
std::vector<onnxcut::@type@> onnxcut::@function@() { return {
@entries@}; }
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
endfunction()
