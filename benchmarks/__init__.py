"""Benchmarks and long trials. Run each as `python -m benchmarks.NAME`."""
