"""Input data and timing functions that several benchmarks use."""
