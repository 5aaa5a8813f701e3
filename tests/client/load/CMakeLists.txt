viterbi_test(load_test viterbi_cli)
