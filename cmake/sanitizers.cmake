# The flags of `make sanitize` and `make fuzz`. Any finding ends the program.
if(NOT TENSORMILL_SANITIZE)
  return()
elseif(TENSORMILL_SANITIZE STREQUAL address)
  set(sanitizers address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_compile_definitions(TENSORMILL_SANITIZE_ADDRESS)
  # These call generated code. The check would look for its type in the bytes before it, which may not be mapped.
  set_source_files_properties(src/devices/cpu/call_list.cc tests/cpp/compiler/codegen/kernel_case.cc
                              PROPERTIES COMPILE_OPTIONS -fno-sanitize=function)
else()
  set(sanitizers ${TENSORMILL_SANITIZE})
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG -gline-tables-only")
add_compile_options(-fsanitize=${sanitizers} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${sanitizers})
