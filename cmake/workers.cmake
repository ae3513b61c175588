# Workers are programs that onnxcut starts on first need. A binary finds them through its run path.
include(GNUInstallDirs)
set(worker_folder ${PROJECT_BINARY_DIR}/workers)
set(installed_worker_folder ${CMAKE_INSTALL_LIBDIR}/onnxcut)
list(APPEND CMAKE_BUILD_RPATH ${worker_folder})

# The headers come from the package. The C API is versioned, so the library may be any release from theirs on.
find_package(onnxruntime REQUIRED CONFIG)
find_file(ONNXCUT_RUNTIME libonnxruntime.so PATH_SUFFIXES lib/onnxruntime-wheel NO_CMAKE_SYSTEM_PATH
  NO_SYSTEM_ENVIRONMENT_PATH DOC "The ONNX Runtime library that onnxcut loads; by default that of environment.yml")
set(runtime_library ${ONNXCUT_RUNTIME})
if(NOT runtime_library)
  get_target_property(runtime_library onnxruntime::onnxruntime LOCATION)
endif()
file(MAKE_DIRECTORY ${worker_folder})
file(CREATE_LINK ${runtime_library} ${worker_folder}/libonnxruntime.so SYMBOLIC)
install(FILES ${worker_folder}/libonnxruntime.so DESTINATION ${installed_worker_folder})

# onnxcut_set_run_path(TARGET [FOLDER...])
# Gives a program one run path, built or installed, with FOLDERs relative to it. CMake would pad a run path that it has
# to change with empty entries, and the loader would then look for libraries in the working folder.
function(onnxcut_set_run_path target)
  list(TRANSFORM ARGN PREPEND "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/" OUTPUT_VARIABLE folders)
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH "${folders}" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
endfunction()

# onnxcut_worker(NAME FOR layer [LIBRARIES target...])
# Makes the program onnxcut-NAME from src/workers/NAME.cpp, whenever the layer that starts it is built.
function(onnxcut_worker name)
  cmake_parse_arguments(PARSE_ARGV 1 worker "" "FOR" "LIBRARIES")
  add_executable(onnxcut-${name} src/workers/${name}.cpp)
  target_link_libraries(onnxcut-${name} PRIVATE onnxcut_tensor ${worker_LIBRARIES})
  target_compile_options(onnxcut-${name} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  set_target_properties(onnxcut-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${worker_folder})
  onnxcut_set_run_path(onnxcut-${name})
  add_dependencies(onnxcut_${worker_FOR} onnxcut-${name})
  install(TARGETS onnxcut-${name} DESTINATION ${installed_worker_folder})
endfunction()
