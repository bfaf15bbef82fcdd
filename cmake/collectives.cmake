# libtensormill_collectives.so: the ops of all-reduce training, which Python loads from beside the engine on first use.

find_package(Gloo REQUIRED)

file(GLOB collective_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/collectives/*.cc)
list(FILTER collective_sources EXCLUDE REGEX /channel.cc$)  # See distributed.cmake.
add_library(tensormill_collectives MODULE ${collective_sources})
target_link_libraries(tensormill_collectives PRIVATE tensormill gloo)
add_dependencies(_core tensormill_collectives)

set(collective_symbols ${PROJECT_SOURCE_DIR}/src/collectives/exports.map)
target_link_options(tensormill_collectives PRIVATE LINKER:--version-script=${collective_symbols})
set_target_properties(tensormill_collectives PROPERTIES LINK_DEPENDS ${collective_symbols} INSTALL_RPATH $ORIGIN)

if(SKBUILD)
  target_link_options(tensormill_collectives PRIVATE LINKER:--strip-all)
  install(TARGETS tensormill_collectives LIBRARY DESTINATION tensormill)
endif()
