viterbi_add_folders()
