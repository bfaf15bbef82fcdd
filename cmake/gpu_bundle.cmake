# The extension module once more, for the Python of the machine that `make gpu-bundle` packs for. The engine is shared.
set(TENSORMILL_BUNDLE_PYTHON "" CACHE FILEPATH "The Python that the GPU bundle is built for")
if(NOT TENSORMILL_BUNDLE_PYTHON)
  return()
endif()

execute_process(COMMAND ${TENSORMILL_BUNDLE_PYTHON} -c
                        "import sysconfig as s; print(s.get_path('include'), s.get_config_var('EXT_SUFFIX'), sep=';')"
                OUTPUT_VARIABLE answers OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
list(POP_FRONT answers python_headers module_suffix)

set(nanobind_source ${NB_DIR}/src/nb_combined.cpp)
set_source_files_properties(${nanobind_source} PROPERTIES COMPILE_OPTIONS "-w;-fno-strict-aliasing"
                                                          COMPILE_DEFINITIONS "NB_BUILD;NB_COMPACT_ASSERTIONS")
add_library(bundled_core MODULE EXCLUDE_FROM_ALL ${binding_sources} ${nanobind_source})
target_include_directories(bundled_core SYSTEM PRIVATE ${python_headers} ${Python_NumPy_INCLUDE_DIRS} ${NB_DIR}/include
                                                       ${NB_DIR}/ext/robin_map/include)
target_compile_definitions(bundled_core PRIVATE NB_DOMAIN=tensormill)
target_compile_options(bundled_core PRIVATE -fno-stack-protector)
target_link_libraries(bundled_core PRIVATE tensormill)
target_link_options(bundled_core PRIVATE LINKER:--version-script=${exported_symbols})
set_target_properties(bundled_core PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX ${module_suffix}
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bundled_core
                                              CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)

add_custom_target(gpu_bundle_parts)
add_dependencies(gpu_bundle_parts bundled_core tensormill_descriptors tensormill_cuda tensormill_gpu_tests)
