find_package(benchmark CONFIG REQUIRED)

add_executable(engine-timer engine_timer.cc)
target_link_libraries(engine-timer PRIVATE viterbi_cli viterbi_convert fmt::fmt)

add_executable(engine-sweep engine_sweep.cc plain_kernel.cc)
target_link_libraries(engine-sweep PRIVATE viterbi_engine benchmark::benchmark hwy::hwy)
