viterbi_test(client_test viterbi_client absl::strings gRPC::grpc++)
