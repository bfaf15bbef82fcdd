# Message classes for C++, descriptors for Python, and the libraries behind src/formats.
find_package(Protobuf REQUIRED)
find_package(leveldb REQUIRED)

set(proto_dir ${PROJECT_SOURCE_DIR}/proto)
set(proto_output_dir ${PROJECT_BINARY_DIR}/proto)
file(MAKE_DIRECTORY ${proto_output_dir})
file(GLOB all_protos CONFIGURE_DEPENDS ${proto_dir}/tensormill/*.proto)

# Lite classes stay out of the process-wide descriptor pool, so they cannot clash with TensorFlow's own.
foreach(name tensor graph checkpoint summary meta_graph control_flow config cluster)
  set(stem ${proto_output_dir}/tensormill/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc -I${proto_dir} --cpp_out=lite:${proto_output_dir} tensormill/${name}.proto
    DEPENDS ${proto_dir}/tensormill/${name}.proto
    VERBATIM)
  list(APPEND proto_sources ${stem}.pb.cc)
endforeach()
add_library(tensormill_proto STATIC ${proto_sources})
target_include_directories(tensormill_proto SYSTEM PUBLIC ${proto_output_dir})
target_compile_options(tensormill_proto PRIVATE -O1 -w)
target_link_libraries(tensormill_proto PUBLIC protobuf::libprotobuf)

foreach(layer formats graph models)
  if(TARGET tensormill_${layer})
    target_link_libraries(tensormill_${layer} PUBLIC tensormill_proto)
  endif()
endforeach()
if(TARGET tensormill_formats)
  target_link_libraries(tensormill_formats PUBLIC leveldb::leveldb)
endif()

# Written into the package, so that it also works from the source tree.
set(proto_descriptors ${PROJECT_SOURCE_DIR}/python/tensormill/protos.binpb)
set(embedded_descriptors ${proto_output_dir}/tensormill/descriptors.inc)  # For the text form in C++.
add_custom_command(
  OUTPUT ${proto_descriptors} ${embedded_descriptors}
  COMMAND protobuf::protoc -I${proto_dir} --include_imports --descriptor_set_out=${proto_descriptors} ${all_protos}
  COMMAND ${CMAKE_COMMAND} -Dinput=${proto_descriptors} -Doutput=${embedded_descriptors}
          -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  DEPENDS ${all_protos}
  VERBATIM)
add_custom_target(tensormill_descriptors ALL DEPENDS ${proto_descriptors})
add_dependencies(tensormill_formats tensormill_descriptors)
