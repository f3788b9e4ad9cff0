"""Revisions of the user's repository: unpacking and building them, and bisecting."""
