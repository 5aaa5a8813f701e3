viterbi_test(engine_test viterbi_engine hwy::hwy)
# The oracles are plain loops that do real work.
set_source_files_properties(oracle.cc problem.cc PROPERTIES COMPILE_OPTIONS -O2)
