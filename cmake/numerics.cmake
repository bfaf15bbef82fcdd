# Eigen's special functions, which are headers, and LAPACK's declarations: that library is opened on first use.
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_path(LAPACKE_INCLUDE_DIR lapacke.h REQUIRED)
get_target_property(eigen_includes Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
set_source_files_properties(src/ops/math/special.cc PROPERTIES COMPILE_OPTIONS
                            "-isystem;${eigen_includes};-DEIGEN_MPL2_ONLY")
target_link_libraries(tensormill PRIVATE ${CMAKE_DL_LIBS})

# The engine opens this in LAPACK's place. It has no code, and names that library where packaging tools look.
find_library(LAPACKE_LIBRARY lapacke REQUIRED)
file(CONFIGURE OUTPUT nothing.c CONTENT "")
add_library(tensormill_lapack MODULE ${PROJECT_BINARY_DIR}/nothing.c)
target_link_libraries(tensormill_lapack PRIVATE -Wl,--no-as-needed ${LAPACKE_LIBRARY})
add_dependencies(tensormill tensormill_lapack)
