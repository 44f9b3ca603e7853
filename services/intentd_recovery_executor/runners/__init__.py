"""What holds nodes and runs Jobs: one protocol, and its implementations."""
