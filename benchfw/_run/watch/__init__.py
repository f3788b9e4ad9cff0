"""`--watch`: a run again and again, as its files are saved."""
