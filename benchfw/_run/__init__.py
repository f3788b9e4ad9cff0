"""The parent process: it drives a run, schedules its rounds and makes its records."""
