"""The small process that stands between the executor and each command.

It runs as a top-level package in an interpreter without site-packages, so that it starts in a few
hundredths of a second. Hence it imports only the standard library, and its own files relatively.
"""
