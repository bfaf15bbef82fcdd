# libtensormill_cuda.so, which the engine loads from beside itself when a GPU is first asked for. It opens NVIDIA's
# libraries as it runs, so building it needs no toolkit.

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cuda/*.cc)
add_library(tensormill_cuda MODULE ${cuda_sources})
target_link_libraries(tensormill_cuda PRIVATE tensormill ${CMAKE_DL_LIBS})

set(cuda_symbols ${PROJECT_SOURCE_DIR}/src/cuda/exports.map)
target_link_options(tensormill_cuda PRIVATE LINKER:--version-script=${cuda_symbols} LINKER:-z,nodelete)
set_target_properties(tensormill_cuda PROPERTIES LINK_DEPENDS ${cuda_symbols} INSTALL_RPATH $ORIGIN)

foreach(user _core tensormill_installed tensormill_tests tensormill_gpu_tests)
  if(TARGET ${user})
    add_dependencies(${user} tensormill_cuda)
  endif()
endforeach()

if(SKBUILD)
  target_link_options(tensormill_cuda PRIVATE LINKER:--strip-all)
  install(TARGETS tensormill_cuda LIBRARY DESTINATION tensormill)
else()
  install(TARGETS tensormill_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
