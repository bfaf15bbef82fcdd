# LLVM and SLEEF, for the code generators and the CPU's kernel cache.
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
find_library(SLEEF_LIBRARY sleef REQUIRED)

# A static, hidden copy cannot clash with the LLVM inside another package, such as Numba or JAX.
llvm_map_components_to_libnames(llvm_libraries nativecodegen runtimedyld NVPTXCodeGen NVPTXDesc NVPTXInfo bitreader
                                linker)
add_library(tensormill_llvm INTERFACE)
target_include_directories(tensormill_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(tensormill_llvm INTERFACE ${llvm_libraries} ${CMAKE_DL_LIBS})
target_link_options(tensormill_llvm INTERFACE LINKER:--exclude-libs,ALL LINKER:--as-needed)
# Only generated code calls SLEEF, so the linker sees no need for it.
target_link_libraries(tensormill_llvm INTERFACE -Wl,--push-state,--no-as-needed,${SLEEF_LIBRARY},--pop-state)

target_link_libraries(tensormill_compiler PRIVATE tensormill_llvm)
target_link_libraries(tensormill_devices PRIVATE tensormill_llvm)
target_link_libraries(tensormill PRIVATE tensormill_llvm)

# Kernels cached on disk are valid only for the generator that wrote them.
set(generator_dir ${PROJECT_SOURCE_DIR}/src/compiler/codegen)
file(GLOB generator_sources CONFIGURE_DEPENDS ${generator_dir}/*.h ${generator_dir}/*.cc)
list(APPEND generator_sources ${PROJECT_SOURCE_DIR}/src/base/dtype.h ${PROJECT_SOURCE_DIR}/src/compiler/kernel.h
     ${PROJECT_SOURCE_DIR}/src/compiler/scalar_function.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator_sources})
set(generator_hash "")
foreach(source ${generator_sources})
  file(SHA256 ${source} source_hash)
  string(SHA256 generator_hash "${generator_hash}${source_hash}")
endforeach()
set_source_files_properties(${generator_dir}/cpu_compiler.cc PROPERTIES COMPILE_DEFINITIONS
                                                                        TENSORMILL_GENERATOR_HASH="${generator_hash}")

# These files spend their time in LLVM's libraries, and optimising LLVM's headers would only slow the build.
set_source_files_properties(${generator_sources} ${PROJECT_SOURCE_DIR}/src/devices/cpu/jit.cc PROPERTIES COMPILE_OPTIONS -O1)
