"""The demo: a simulated community in the embedded service, and a newcomer whose list changes as they act."""
