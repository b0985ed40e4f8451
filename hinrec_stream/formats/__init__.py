"""Logs in, contract events out."""
