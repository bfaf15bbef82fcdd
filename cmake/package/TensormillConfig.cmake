# Gives Tensormill::tensormill for C++, and Tensormill::tensormill_c for the C API.
include(CMakeFindDependencyMacro)

# The C++ headers use these. A project in C alone needs neither.
if(CMAKE_CXX_COMPILER_LOADED)
  find_dependency(absl)
  find_dependency(fmt)
  find_dependency(Threads)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/TensormillTargets.cmake)
