viterbi_library(viterbi_scheduler PUBLIC absl::status Threads::Threads)
