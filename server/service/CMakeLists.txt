find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
viterbi_library(viterbi_service
                PUBLIC viterbi_convert viterbi_jobs viterbi_proto viterbi_registry
                PRIVATE absl::flat_hash_map absl::str_format absl::strings absl::time
                        OpenSSL::Crypto prometheus-cpp::pull spdlog::spdlog)
