"""From a worker's partitions of the actions topic to the journal: validate, merge, pack, append.

It costs about as much as the engine, so it runs in a child process, on a core of its own.
"""
