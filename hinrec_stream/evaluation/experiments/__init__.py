"""The two papers' own protocols, run on any log."""
