# The flags of `make sanitize` and `make fuzz`. Any finding ends the program.
if(NOT TENSORMILL_SANITIZE)
  return()
elseif(TENSORMILL_SANITIZE STREQUAL address)
  set(sanitizers address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_compile_definitions(TENSORMILL_SANITIZE_ADDRESS)
else()
  set(sanitizers ${TENSORMILL_SANITIZE})
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG -gline-tables-only")
add_compile_options(-fsanitize=${sanitizers} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${sanitizers})
