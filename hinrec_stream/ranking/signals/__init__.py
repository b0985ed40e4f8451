"""Filling in each candidate's signals, which `catalogue` names."""
