find_package(OpenSSL REQUIRED)
viterbi_library(viterbi_grpc
                PUBLIC viterbi_service
                PRIVATE absl::strings absl::time gRPC::grpc++ OpenSSL::SSL)
if(gRPC_VERSION VERSION_GREATER_EQUAL 1.65)
  target_compile_definitions(viterbi_grpc PRIVATE VITERBI_RECENT_GRPC)
  target_link_libraries(viterbi_grpc PRIVATE absl::log_globals absl::log_initialize
                                             absl::log_sink_registry)
endif()
# A sanitizer brings its own allocator.
if(NOT VITERBI_SANITIZER)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(viterbi_grpc PRIVATE PkgConfig::jemalloc)
  target_compile_definitions(viterbi_grpc PRIVATE VITERBI_JEMALLOC)
endif()
