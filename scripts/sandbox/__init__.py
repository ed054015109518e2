"""Real third-party parts for the demo, the tests and the benchmarks, fetched once into a cache directory."""
