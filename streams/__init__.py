"""What runs as a process: the command line, the services and their web front."""
