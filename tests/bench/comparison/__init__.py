"""Times other decoders and this one side by side. Run it with scripts/bench."""
