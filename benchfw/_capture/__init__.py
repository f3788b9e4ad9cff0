"""From one pass of a PyTorch model to a benchmark file for each distinct op. Only for workers."""
