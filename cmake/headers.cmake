# The headers that users compile against, gathered in the build folder's include/tensormill.

add_executable(write_op_builders tools/write_op_builders.cc)
target_compile_options(write_op_builders PRIVATE -O0)
target_link_libraries(write_op_builders PRIVATE tensormill)

set(generated_dir ${PROJECT_BINARY_DIR}/generated)
set(op_builders ${generated_dir}/tensormill/ops.h)
file(MAKE_DIRECTORY ${generated_dir}/tensormill)
add_custom_command(OUTPUT ${op_builders} COMMAND write_op_builders ${op_builders} DEPENDS write_op_builders VERBATIM)

set(gathered_dir ${PROJECT_BINARY_DIR}/include/tensormill)
set(gather ${PROJECT_SOURCE_DIR}/cmake/gather_headers.cmake)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h ${PROJECT_SOURCE_DIR}/src/*.h)
add_custom_command(
  OUTPUT headers.stamp
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DGENERATED=${generated_dir} -DTO=${gathered_dir} -P ${gather}
  COMMAND ${CMAKE_COMMAND} -E touch headers.stamp
  DEPENDS ${gather} ${headers} ${op_builders}
  VERBATIM)
add_custom_target(tensormill_headers ALL DEPENDS headers.stamp)

# For this project's own users of the public headers, which include the engine's as they lie in src/.
add_library(tensormill_in_tree INTERFACE)
target_include_directories(tensormill_in_tree INTERFACE ${PROJECT_SOURCE_DIR}/include ${generated_dir})
target_link_libraries(tensormill_in_tree INTERFACE tensormill)
add_dependencies(tensormill_in_tree tensormill_headers)

file(STRINGS ${PROJECT_SOURCE_DIR}/src/base/version.h version_line REGEX "kVersion = \"${PROJECT_VERSION}\"")
if(NOT version_line)
  message(FATAL_ERROR "kVersion in src/base/version.h must be ${PROJECT_VERSION}")
endif()
