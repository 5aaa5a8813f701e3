find_package(OpenSSL REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)

viterbi_library(viterbi_convert
                PUBLIC viterbi_common viterbi_engine viterbi_proto absl::flat_hash_map absl::strings
                PRIVATE absl::str_format absl::cord OpenSSL::Crypto)
target_include_directories(viterbi_convert SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})

set(checkpoint_proto ${CMAKE_CURRENT_SOURCE_DIR}/request/checkpoint.proto)
set(generated ${PROJECT_BINARY_DIR}/server/convert/request/checkpoint.pb)
add_custom_command(
  OUTPUT ${generated}.cc ${generated}.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}
          ${checkpoint_proto}
  DEPENDS ${checkpoint_proto})
target_sources(viterbi_convert PRIVATE ${generated}.cc)
target_include_directories(viterbi_convert SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
