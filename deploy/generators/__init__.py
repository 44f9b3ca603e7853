"""What generate.py writes, as JSON documents by name."""
