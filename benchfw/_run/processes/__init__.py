"""Starts, pauses and ends worker processes, and keeps other runs off the machine meanwhile."""
