"""Replay, metrics, baselines and the papers' experiments."""
