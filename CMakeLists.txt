cmake_minimum_required(VERSION 3.25)
project(Tensormill VERSION 0.3.0 LANGUAGES C CXX)

option(TENSORMILL_TESTS "Build the C++ tests" OFF)
option(TENSORMILL_PYTHON "Build the Python module" ON)
option(TENSORMILL_PRECOMPILE "Use precompiled headers" OFF)
set(TENSORMILL_SANITIZE "" CACHE STRING "address (with undefined behaviour, and the fuzzers) or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -ffunction-sections -fdata-sections
                    -fno-semantic-interposition)
add_link_options(-Wl,--gc-sections)
include(cmake/sanitizers.cmake)

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(fmt REQUIRED)

# The engine. It exports its own namespace alone: TensorFlow, PyTorch and Numba bring an LLVM and a protobuf of their
# own, which must never meet ours.
add_library(tensormill SHARED)
set(engine_symbols ${PROJECT_SOURCE_DIR}/cmake/engine.map)
target_link_options(tensormill PRIVATE LINKER:--version-script=${engine_symbols} LINKER:-Bsymbolic-functions)
set_target_properties(tensormill PROPERTIES LINK_DEPENDS ${engine_symbols} LINKER_LANGUAGE CXX)
set(header_libraries fmt::fmt absl::inlined_vector absl::flat_hash_map absl::strings Threads::Threads)
target_include_directories(tensormill PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_link_libraries(tensormill PUBLIC ${header_libraries})

# One set of objects for each folder of src/.
function(tensormill_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cc)
  add_library(tensormill_${name} OBJECT ${sources})
  target_include_directories(tensormill_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tensormill_${name} PUBLIC ${header_libraries})
  target_link_libraries(tensormill PRIVATE tensormill_${name})
endfunction()

foreach(layer base formats compiler graph devices runtime ops models stablehlo client)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${layer}/*.cc)
  if(sources)
    tensormill_layer(${layer})
  endif()
endforeach()

# Each of these gives a layer the libraries that only it may use.
include(cmake/protobuf.cmake)
include(cmake/images.cmake)
include(cmake/json.cmake)
include(cmake/llvm.cmake)
include(cmake/contractions.cmake)
include(cmake/input.cmake)
include(cmake/text.cmake)
include(cmake/numerics.cmake)

include(cmake/c_api.cmake)
include(cmake/headers.cmake)
include(cmake/install.cmake)
include(cmake/serving.cmake)

if(TENSORMILL_PYTHON)
  include(cmake/python.cmake)
  include(cmake/collectives.cmake)
endif()

if(TENSORMILL_TESTS)
  include(cmake/fuzz.cmake)
  find_package(GTest REQUIRED)
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/cpp/*.cc)
  add_executable(tensormill_tests ${test_sources} ${fuzz_targets})
  target_include_directories(tensormill_tests PRIVATE tests/cpp tests/fuzz)
  target_compile_options(tensormill_tests PRIVATE -O0)
  target_link_libraries(tensormill_tests PRIVATE ${fuzzed_libraries} tensormill_c tensormill_proto GTest::gmock
                                                 GTest::gtest_main ZLIB::ZLIB)

  include(cmake/gpu_tests.cmake)

  # The tests build these as users do. This target gives clang-tidy their compile commands.
  file(GLOB user_sources CONFIGURE_DEPENDS examples/cpp/*.cc examples/custom_op/*.cc tests/python/native/*.cc)
  add_library(tensormill_examples OBJECT EXCLUDE_FROM_ALL ${user_sources})
  target_link_libraries(tensormill_examples PRIVATE tensormill_in_tree)

  # For `make lint`, which installs Clang's headers beside LLVM's.
  add_library(tidy_plugin MODULE EXCLUDE_FROM_ALL tools/tidy_plugin.cc)
  target_include_directories(tidy_plugin SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  target_compile_options(tidy_plugin PRIVATE -O0)
endif()

include(cmake/cuda.cmake)
include(cmake/distributed.cmake)

if(TENSORMILL_PYTHON)
  include(cmake/gpu_bundle.cmake)
endif()

if(TENSORMILL_PRECOMPILE)
  include(cmake/precompiled.cmake)
endif()
