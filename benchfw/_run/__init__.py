"""What the parent does: plan cases, supervise workers and schedule replicates."""
