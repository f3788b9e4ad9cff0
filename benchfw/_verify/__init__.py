"""Decides whether a case is right and honest: references, closeness, gradients and guards."""
