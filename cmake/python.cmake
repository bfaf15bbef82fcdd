# The extension module tensormill._core, and its type stub.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/python/*.cc)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN tensormill ${binding_sources})
target_link_libraries(_core PRIVATE tensormill Python::NumPy)
add_dependencies(_core tensormill_descriptors tensormill_headers)

set(exported_symbols ${PROJECT_SOURCE_DIR}/src/python/exports.map)
target_link_options(_core PRIVATE LINKER:--version-script=${exported_symbols})
set_property(TARGET _core APPEND PROPERTY LINK_DEPENDS ${exported_symbols})

if(SKBUILD)
  target_link_options(_core PRIVATE LINKER:--strip-all)
  target_link_options(tensormill PRIVATE LINKER:--strip-all)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS _core LIBRARY DESTINATION tensormill)
  install(FILES ${proto_descriptors} DESTINATION tensormill)
else()
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/tensormill)
  nanobind_add_stub(_core_stub MODULE _core PYTHON_PATH ${PROJECT_SOURCE_DIR}/python/tensormill DEPENDS _core
                    OUTPUT ${PROJECT_SOURCE_DIR}/python/tensormill/_core.pyi INCLUDE_PRIVATE)
endif()
