viterbi_test(jobs_test viterbi_jobs)
