viterbi_library(viterbi_client
  PUBLIC viterbi_proto absl::status absl::statusor
  PRIVATE absl::cord absl::str_format absl::strings gRPC::grpc++)
target_include_directories(viterbi_client PUBLIC
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(viterbi_client PUBLIC cxx_std_20)
