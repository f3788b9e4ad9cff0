"""From a user's file, expression or function to a benchmark class."""
