"""What runs inside a worker process: bind, check, audit and time one case."""
