# The C API, over the engine. The same objects make libtensormill_c.so and the stand-ins for TensorFlow's libraries.
# Those have a folder of their own, laid out as libtensorflow's archives are, so only a program that is sent there finds
# them.
include(GNUInstallDirs)

file(GLOB c_api_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/c_api/*.cc)
add_library(tensormill_c_api OBJECT ${c_api_sources})
target_include_directories(tensormill_c_api PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tensormill_c_api PUBLIC tensormill tensormill_proto)

# A program asks for each function under the symbol version of the library that it was linked to.
function(c_api_library name version)
  set(symbols ${PROJECT_BINARY_DIR}/${name}.map)
  set(nodes "${version} { global: TF_*; TFE_*; local: *; };\n")
  foreach(other IN LISTS ARGN)
    string(APPEND nodes "${other} {};\n")
  endforeach()
  file(CONFIGURE OUTPUT ${symbols} CONTENT "${nodes}")
  add_library(${name} SHARED)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${name} PRIVATE tensormill_c_api)
  target_link_options(${name} PRIVATE LINKER:--version-script=${symbols} LINKER:-Bsymbolic-functions)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${symbols})
endfunction()

c_api_library(tensormill_c VERS_1.0)
c_api_library(tensorflow VERS_1.0 tensorflow)  # As libtensorflow_framework, below, it is asked for either version.
c_api_library(tensorflow_cc tensorflow)        # The library of TensorFlow's wheel.

set(stand_ins tensorflow tensorflow_cc)
set(stand_in_dir ${PROJECT_BINARY_DIR}/libtensorflow)
set_target_properties(${stand_ins} PROPERTIES SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${stand_in_dir}/lib
                                              INSTALL_RPATH $ORIGIN/../..)
add_dependencies(tensormill_c ${stand_ins})

# Programs name this library too, and get some of the functions from it.
file(MAKE_DIRECTORY ${stand_in_dir}/lib)
set(framework_links ${stand_in_dir}/lib/libtensorflow_framework.so ${stand_in_dir}/lib/libtensorflow_framework.so.2)
foreach(link IN LISTS framework_links)
  file(CREATE_LINK libtensorflow.so.2 ${link} SYMBOLIC)
endforeach()

configure_file(include/tensormill/c_api.h ${stand_in_dir}/include/tensorflow/c/c_api.h COPYONLY)
foreach(name c_api_experimental eager/c_api tf_attrtype tf_buffer tf_datatype tf_status tf_tensor tf_tstring)
  file(CONFIGURE OUTPUT ${stand_in_dir}/include/tensorflow/c/${name}.h CONTENT "#include <tensorflow/c/c_api.h>\n")
endforeach()

if(NOT SKBUILD)
  set(destination ${CMAKE_INSTALL_LIBDIR}/libtensorflow)
  install(TARGETS ${stand_ins} LIBRARY DESTINATION ${destination}/lib)
  install(FILES ${framework_links} DESTINATION ${destination}/lib)
  install(DIRECTORY ${stand_in_dir}/include DESTINATION ${destination})
endif()

add_executable(c_api_benchmark EXCLUDE_FROM_ALL benchmarks/c_api.c)
target_link_libraries(c_api_benchmark PRIVATE tensorflow)

add_library(op_sweep_loop MODULE EXCLUDE_FROM_ALL benchmarks/op_sweep_loop.c)
target_include_directories(op_sweep_loop PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_dependencies(op_sweep_loop tensormill_c)
