viterbi_library(viterbi_base PUBLIC absl::status absl::statusor PRIVATE absl::cord)
