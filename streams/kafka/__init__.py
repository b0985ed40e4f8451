"""The service as a Kafka worker, and the clients of `send` and `tail`."""
