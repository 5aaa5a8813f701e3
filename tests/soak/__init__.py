"""Mixed load on one server for a long time; scripts/soak runs it."""
