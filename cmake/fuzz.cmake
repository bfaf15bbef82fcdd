# The fuzzers. One program holds all of its targets, and the tests run the same targets on damaged copies of their seeds.
set(fuzz_dir ${PROJECT_SOURCE_DIR}/tests/fuzz)
set(format_targets ${fuzz_dir}/checkpoint_targets.cc ${fuzz_dir}/format_targets.cc)
file(GLOB fuzz_targets CONFIGURE_DEPENDS ${fuzz_dir}/*_targets.cc)
set(fuzzed_libraries tensormill_in_tree tensormill_serving tensormill_lines tensormill_channel)

# Apart, so that clang-tidy has its compile command in any build.
add_library(tensormill_fuzz_main OBJECT EXCLUDE_FROM_ALL ${fuzz_dir}/main.cc)
target_include_directories(tensormill_fuzz_main PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests/cpp)
target_link_libraries(tensormill_fuzz_main PRIVATE ${header_libraries})

function(tensormill_fuzzer name)
  cmake_parse_arguments(fuzzer "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${fuzzer_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/cpp)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name} PRIVATE tensormill_fuzz_main ${fuzzer_LIBRARIES} tensormill_proto ZLIB::ZLIB)
endfunction()

if(TENSORMILL_SANITIZE STREQUAL address)
  tensormill_fuzzer(tensormill_fuzz SOURCES ${fuzz_targets} LIBRARIES ${fuzzed_libraries})
  tensormill_fuzzer(tensormill_fuzz_formats SOURCES ${format_targets} LIBRARIES tensormill_base tensormill_formats)
endif()
