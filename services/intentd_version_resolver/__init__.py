"""Decides whether a version change is allowed, and whether it was rolled out in time."""
