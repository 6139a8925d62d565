"""Reference answers for the tests, computed without importing ubusweep."""
