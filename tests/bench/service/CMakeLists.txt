add_executable(null-server null_server.cc)
target_link_libraries(null-server PRIVATE gRPC::grpc++)

add_executable(client-timer client_timer.cc)
target_link_libraries(client-timer PRIVATE viterbi_cli fmt::fmt)
