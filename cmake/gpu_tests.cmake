# The tests of the GPU back end, and the simulator that they run on where there is no GPU.

# It takes LLVM as a shared library, which links at once. The engine's own copy is hidden, so the two never meet.
file(GLOB simulator_sources CONFIGURE_DEPENDS tests/gpu_simulator/*.cc)
list(FILTER simulator_sources EXCLUDE REGEX "_test\\.cc$")
add_library(gpu_simulator SHARED ${simulator_sources})
target_include_directories(gpu_simulator PUBLIC tests)
target_include_directories(gpu_simulator SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(gpu_simulator PUBLIC tensormill PRIVATE LLVM)
target_link_options(gpu_simulator PRIVATE LINKER:-Bsymbolic-functions)

add_executable(gpu_simulator_tests tests/gpu_simulator/simulator_test.cc)
target_compile_options(gpu_simulator_tests PRIVATE -O0)
target_link_libraries(gpu_simulator_tests PRIVATE gpu_simulator GTest::gmock GTest::gtest_main)

# These run on whatever driver TENSORMILL_GPU_LIBRARY names, or else on a real GPU.
file(GLOB gpu_test_sources CONFIGURE_DEPENDS tests/gpu/*.cc)
add_executable(tensormill_gpu_tests ${gpu_test_sources} tests/cpp/compiler/random_program.cc
                                    tests/cpp/compiler/sample_values.cc)
target_include_directories(tensormill_gpu_tests PRIVATE tests tests/cpp)
target_compile_options(tensormill_gpu_tests PRIVATE -O0)
target_link_libraries(tensormill_gpu_tests PRIVATE tensormill GTest::gmock GTest::gtest_main ${CMAKE_DL_LIBS})
