"""Records, the statistics on them, and the file that holds them."""
