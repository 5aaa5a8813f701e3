viterbi_library(viterbi_jobs PUBLIC viterbi_scheduler viterbi_engine PRIVATE absl::str_format)
