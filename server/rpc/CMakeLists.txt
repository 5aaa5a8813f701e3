find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
viterbi_library(viterbi_rpc
                PUBLIC viterbi_convert viterbi_jobs viterbi_proto viterbi_registry
                PRIVATE absl::flat_hash_map absl::str_format absl::strings absl::time gRPC::grpc++
                        nlohmann_json::nlohmann_json OpenSSL::SSL prometheus-cpp::pull
                        spdlog::spdlog)
