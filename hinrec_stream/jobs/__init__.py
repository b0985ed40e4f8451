"""Periodic jobs: a bounded snapshot in, a model out."""
