"""The worker process: it answers the parent's requests about one case."""
