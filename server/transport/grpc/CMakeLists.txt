find_package(OpenSSL REQUIRED)
viterbi_library(viterbi_grpc
                PUBLIC viterbi_service
                PRIVATE absl::strings absl::time gRPC::grpc++ OpenSSL::SSL)
if(gRPC_VERSION VERSION_GREATER_EQUAL 1.65)
  set_source_files_properties(library_log.cc tls.cc PROPERTIES COMPILE_DEFINITIONS
                                                               VITERBI_RECENT_GRPC)
  target_link_libraries(viterbi_grpc PRIVATE absl::log_globals absl::log_initialize
                                             absl::log_sink_registry)
endif()
# Only for the release that it was tested with, and only where it is a shared library.
get_target_property(grpc_type gRPC::grpc++ TYPE)
if(gRPC_VERSION MATCHES "^1\\.51\\." AND grpc_type STREQUAL SHARED_LIBRARY)
  set_source_files_properties(reactor.cc PROPERTIES COMPILE_DEFINITIONS VITERBI_INLINE_ON_DONE)
endif()
