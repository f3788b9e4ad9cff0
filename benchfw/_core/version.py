"""The version, readable where benchfw is on the path but not installed."""

VERSION = "0.1.0"
