# Messages only: the server and the client address methods by name, which keeps gRPC's generated
# stubs, the slowest code to compile, out of the build.
file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
list(TRANSFORM protos REPLACE "proto$" pb.cc OUTPUT_VARIABLE sources)
list(TRANSFORM protos REPLACE "proto$" pb.h OUTPUT_VARIABLE headers)
list(TRANSFORM protos PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
          ${protos}
  DEPENDS ${protos})

add_library(viterbi_proto STATIC ${sources})
target_include_directories(viterbi_proto SYSTEM PUBLIC
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(viterbi_proto PUBLIC protobuf::libprotobuf)
