"""From a request to groups of cases. It starts no process."""
