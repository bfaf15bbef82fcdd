# The program tensormill_model_server. Only it links to the HTTP libraries, and to their TLS.
find_library(gnutls_library gnutls REQUIRED)
find_library(microhttpd_library microhttpd REQUIRED)
find_library(nghttp2_library nghttp2 REQUIRED)

file(MAKE_DIRECTORY ${proto_output_dir}/serving)
foreach(name tensormill/serving_config serving/apis)
  add_custom_command(
    OUTPUT ${proto_output_dir}/${name}.pb.cc ${proto_output_dir}/${name}.pb.h
    COMMAND protobuf::protoc -I${proto_dir} --cpp_out=lite:${proto_output_dir} ${name}.proto
    DEPENDS ${proto_dir}/${name}.proto
    VERBATIM)
  list(APPEND serving_proto_sources ${proto_output_dir}/${name}.pb.cc)
endforeach()
add_library(tensormill_serving_proto STATIC ${serving_proto_sources})
target_compile_options(tensormill_serving_proto PRIVATE -O1 -w)
target_link_libraries(tensormill_serving_proto PUBLIC tensormill_proto)

# These do next to nothing while requests are served, and unoptimised they compile faster. As an archive they come last,
# so the linker takes each inline function from an optimised file if one has it.
set(setup_sources config flags inner_inputs loader local_folder manager restraint rpc_management source tls url_store)
list(TRANSFORM setup_sources REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/serving/\\0.cc")
add_library(tensormill_serving_setup STATIC ${setup_sources})
target_compile_options(tensormill_serving_setup PRIVATE -O0)
target_link_libraries(tensormill_serving_setup PUBLIC tensormill tensormill_serving_proto)

file(GLOB_RECURSE serving_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/serving/*.cc)
set(serving_main ${PROJECT_SOURCE_DIR}/src/serving/main.cc)
list(REMOVE_ITEM serving_sources ${setup_sources} ${serving_main})
add_library(tensormill_serving OBJECT ${serving_sources})  # The fuzzers link to it too.
target_link_libraries(tensormill_serving PUBLIC tensormill_serving_setup ${gnutls_library} ${microhttpd_library}
                                                ${nghttp2_library} absl::status)
add_executable(tensormill_model_server ${serving_main})
target_link_libraries(tensormill_model_server PRIVATE tensormill_serving)
add_dependencies(tensormill_installed tensormill_model_server)

# For benchmarks/serving.py, and built only when named.
if(NOT SKBUILD)
  find_library(grpcxx_library grpc++ REQUIRED)
  find_library(grpc_library grpc REQUIRED)
  find_library(gpr_library gpr REQUIRED)
  add_executable(serving_load EXCLUDE_FROM_ALL benchmarks/serving_load.cc)
  target_compile_options(serving_load PRIVATE -fPIC)
  target_link_libraries(serving_load PRIVATE ${grpcxx_library} ${grpc_library} ${gpr_library} absl::synchronization
                                             fmt::fmt Threads::Threads)
endif()

# `tensormill serve` looks for it in the package.
if(SKBUILD)
  set_target_properties(tensormill_model_server PROPERTIES INSTALL_RPATH $ORIGIN)
  target_link_options(tensormill_model_server PRIVATE LINKER:--strip-all)
  install(TARGETS tensormill_model_server RUNTIME DESTINATION tensormill)
else()
  file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(tensormill_model_server PROPERTIES INSTALL_RPATH $ORIGIN/${libdir_from_bindir})
  install(TARGETS tensormill_model_server)
  if(TENSORMILL_PYTHON)
    add_custom_command(
      TARGET tensormill_model_server POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:tensormill_model_server>
              ${PROJECT_SOURCE_DIR}/python/tensormill/tensormill_model_server
      VERBATIM)
  endif()
endif()
