# onnxcut_install_bundle(COMPONENT FOLDER folder PROGRAM target [MODULE target])
# Installs a program, and perhaps a Python extension, with the workers and copies of the shared libraries that they load.
function(onnxcut_install_bundle component)
  cmake_parse_arguments(PARSE_ARGV 1 bundle "" "FOLDER;PROGRAM;MODULE" "")
  find_package(Python 3.10 COMPONENTS Interpreter)
  set(files "\"${worker_folder}\" \"$<TARGET_FILE:${bundle_PROGRAM}>\"")
  if(bundle_MODULE)
    string(APPEND files " \"$<TARGET_FILE:${bundle_MODULE}>\"")
  endif()
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${Python_EXECUTABLE}\"
    \"${PROJECT_SOURCE_DIR}/scripts/bundle.py\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${bundle_FOLDER}\" ${files})"
    COMPONENT ${component} EXCLUDE_FROM_ALL)
  if(ONNXCUT_SOURCES)  # the notices that the conda packages of the same libraries lack
    install(FILES ${ONNXCUT_SOURCES}/onnx/NOTICE DESTINATION ${bundle_FOLDER}/licenses/libonnx
      COMPONENT ${component} EXCLUDE_FROM_ALL)
    install(FILES ${ONNXCUT_SOURCES}/protobuf/third_party/utf8_range/LICENSE DESTINATION ${bundle_FOLDER}/licenses/utf8_range
      COMPONENT ${component} EXCLUDE_FROM_ALL)
  endif()
endfunction()
