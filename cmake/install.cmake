# Installs the program, and the library for find_package(onnxcut).
include(CMakePackageConfigHelpers)

get_property(layers GLOBAL PROPERTY ONNXCUT_LAYERS)
add_library(onnxcut_library INTERFACE)
add_library(onnxcut::onnxcut ALIAS onnxcut_library)
set_target_properties(onnxcut_library PROPERTIES EXPORT_NAME onnxcut)
target_link_libraries(onnxcut_library INTERFACE ${layers})
target_compile_features(onnxcut_library INTERFACE cxx_std_20)
target_link_options(onnxcut_library INTERFACE
  "LINKER:-rpath,$<BUILD_INTERFACE:${worker_folder}>$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${installed_worker_folder}>")

install(TARGETS onnxcut)
install(TARGETS onnxcut_library ${layers} EXPORT onnxcut-targets
  ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/onnxcut INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/onnxcut TYPE INCLUDE)
install(FILES recipes/recipe.schema.json recipes/target.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/onnxcut)

set(package_folder ${CMAKE_INSTALL_DATADIR}/cmake/onnxcut)
install(EXPORT onnxcut-targets NAMESPACE onnxcut:: DESTINATION ${package_folder})
write_basic_package_version_file(onnxcut-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/onnxcut-config.cmake ${PROJECT_BINARY_DIR}/onnxcut-config-version.cmake DESTINATION ${package_folder})
