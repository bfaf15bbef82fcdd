# libtensormill_distributed.so, which the engine loads from beside itself when a server or a target is first asked for.
# It opens UCX as it runs, and does without if that is not installed.
find_package(OpenSSL REQUIRED COMPONENTS Crypto SSL)
find_path(ucx_include_dir ucp/api/ucp.h REQUIRED)
# Debian's CMake files for gRPC fail unless its code generators are installed too.
find_library(grpc_cxx_library grpc++ REQUIRED)
find_library(grpc_library grpc REQUIRED)
find_library(gpr_library gpr REQUIRED)

foreach(name master tasks)
  set(stem ${proto_output_dir}/tensormill/distributed/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc -I${proto_dir} --cpp_out=lite:${proto_output_dir} tensormill/distributed/${name}.proto
    DEPENDS ${proto_dir}/tensormill/distributed/${name}.proto
    VERBATIM)
  list(APPEND wire_sources ${stem}.pb.cc)
endforeach()
add_library(tensormill_wire STATIC ${wire_sources})
target_compile_options(tensormill_wire PRIVATE -O1 -w)
target_link_libraries(tensormill_wire PUBLIC tensormill_proto)

# TLS connections, which all-reduce uses too.
add_library(tensormill_channel OBJECT ${PROJECT_SOURCE_DIR}/src/collectives/channel.cc)
target_link_libraries(tensormill_channel PUBLIC tensormill OpenSSL::SSL)
if(TARGET tensormill_collectives)
  target_link_libraries(tensormill_collectives PRIVATE tensormill_channel)
endif()

# What needs no gRPC, and which the tests link to.
set(line_sources doorway key_file parcel share_format tls_line ucx_line values)
list(TRANSFORM line_sources REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/distributed/\\0.cc")
add_library(tensormill_lines OBJECT ${line_sources})
target_include_directories(tensormill_lines SYSTEM PRIVATE ${ucx_include_dir})
target_link_libraries(tensormill_lines PUBLIC tensormill tensormill_wire OpenSSL::Crypto ${CMAKE_DL_LIBS})

file(GLOB distributed_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/distributed/*.cc)
list(REMOVE_ITEM distributed_sources ${line_sources})
add_library(tensormill_distributed MODULE ${distributed_sources})
target_link_libraries(tensormill_distributed PRIVATE tensormill_lines tensormill_channel
                                                     ${grpc_cxx_library} ${grpc_library} ${gpr_library} absl::synchronization)
foreach(target tensormill_lines tensormill_distributed)
  target_compile_options(${target} PRIVATE -O1)  # They wait and copy, and compute nothing.
endforeach()

set(distributed_symbols ${PROJECT_SOURCE_DIR}/src/distributed/exports.map)
target_link_options(tensormill_distributed PRIVATE LINKER:--version-script=${distributed_symbols} LINKER:-z,nodelete)
set_target_properties(tensormill_distributed PROPERTIES LINK_DEPENDS ${distributed_symbols} INSTALL_RPATH $ORIGIN)

foreach(user _core tensormill_installed tensormill_tests)
  if(TARGET ${user})
    add_dependencies(${user} tensormill_distributed)
  endif()
endforeach()

if(SKBUILD)
  target_link_options(tensormill_distributed PRIVATE LINKER:--strip-all)
  install(TARGETS tensormill_distributed LIBRARY DESTINATION tensormill)
else()
  install(TARGETS tensormill_distributed LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
