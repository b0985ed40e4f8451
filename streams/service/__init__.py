"""The engine as a durable, long-running service, and its embedded form."""
