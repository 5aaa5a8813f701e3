"""Client for the Viterbi decoding service."""
