"""The benchmarks: a driver, and the suites that it runs."""
