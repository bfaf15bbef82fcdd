# What `cmake --install` gives: the libraries, their headers, and the files by which CMake and pkg-config find them.
# Every path in those is relative, so the prefix can be moved. A wheel has the libraries and headers in its package.

set(libraries tensormill)
if(TARGET tensormill_c)
  list(APPEND libraries tensormill_c)
endif()
set_target_properties(${libraries} PROPERTIES INSTALL_RPATH $ORIGIN)
add_custom_target(tensormill_installed DEPENDS ${libraries} tensormill_headers)

if(SKBUILD)
  install(TARGETS ${libraries} tensormill_lapack LIBRARY DESTINATION tensormill)
  install(DIRECTORY ${gathered_dir} DESTINATION tensormill/include)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

target_compile_features(tensormill INTERFACE cxx_std_20)
install(TARGETS ${libraries} EXPORT TensormillTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tensormill_lapack LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY ${gathered_dir} TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Tensormill)
install(EXPORT TensormillTargets NAMESPACE Tensormill:: DESTINATION ${package_dir})
write_basic_package_version_file(TensormillConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/package/TensormillConfig.cmake ${PROJECT_BINARY_DIR}/TensormillConfigVersion.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH includedir_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(library IN LISTS libraries)
  configure_file(cmake/package/${library}.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
