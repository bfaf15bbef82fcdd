# The micro-kernels of matrix products and convolutions, compiled once for each instruction set. They are optimised in
# every build type: their tiles live in registers, and no out-of-line copy of a shared inline function may use AVX.
set(contractions ${PROJECT_SOURCE_DIR}/src/devices/cpu/contractions)
# Clang's scheduler would move a tile's loads ahead of their use, and then spill its sums to make room for them.
set(keep_order "$<$<CXX_COMPILER_ID:Clang>:-mllvm=-enable-misched=false>")
set_property(SOURCE ${contractions}/baseline.cc ${contractions}/avx2.cc ${contractions}/avx512.cc
             PROPERTY COMPILE_OPTIONS -O2 -ffp-contract=fast ${keep_order})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_property(SOURCE ${contractions}/avx2.cc APPEND PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
  set_property(SOURCE ${contractions}/avx512.cc APPEND PROPERTY COMPILE_OPTIONS -mavx512f -mfma)
endif()

# The benchmark alone needs oneDNN, and is built only when named.
find_library(ONEDNN_LIBRARY dnnl)
if(ONEDNN_LIBRARY)
  file(GLOB contraction_sources CONFIGURE_DEPENDS ${contractions}.cc ${contractions}/*.cc)
  add_executable(contractions_benchmark EXCLUDE_FROM_ALL benchmarks/contractions.cc ${contraction_sources})
  target_link_libraries(contractions_benchmark PRIVATE tensormill_base ${ONEDNN_LIBRARY})
endif()
