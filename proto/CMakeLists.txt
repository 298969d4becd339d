# Three libraries from the same files: C++ messages, grpc++ stubs, and protobuf-c for the client.
file(GLOB protos CONFIGURE_DEPENDS kiln/v1/*.proto)
set(out ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${out})
find_program(PROTOC_GEN_C protoc-gen-c REQUIRED)

foreach(proto IN LISTS protos)
  cmake_path(GET proto STEM name)
  set(stem ${out}/kiln/v1/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h ${stem}.pb-c.c ${stem}.pb-c.h
    COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${out} --grpc_out=${out} --c_out=${out}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
            --plugin=${PROTOC_GEN_C} ${proto}
    DEPENDS ${protos}
    VERBATIM)
  list(APPEND messages ${stem}.pb.cc)
  list(APPEND c_messages ${stem}.pb-c.c)
  file(STRINGS ${proto} services REGEX "^service ")
  if(services)
    list(APPEND stubs ${stem}.grpc.pb.cc)
  endif()
endforeach()

add_library(kiln_proto STATIC ${messages})
target_link_libraries(kiln_proto PUBLIC protobuf::libprotobuf)

add_library(kiln_proto_grpc STATIC ${stubs})
target_link_libraries(kiln_proto_grpc PUBLIC kiln_proto gRPC::grpc++)

add_library(kiln_proto_c STATIC ${c_messages})
target_link_libraries(kiln_proto_c PUBLIC PkgConfig::protobuf_c)
# One target runs the generator first, so that two never write the same file at once.
add_dependencies(kiln_proto_c kiln_proto)

foreach(library kiln_proto kiln_proto_grpc kiln_proto_c)
  target_include_directories(${library} SYSTEM PUBLIC ${out})
  set_target_properties(${library} PROPERTIES UNITY_BUILD OFF)
endforeach()
