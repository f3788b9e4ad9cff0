"""Plain values and vocabulary that every other layer shares. Imports no framework."""
