"""Resets or reflashes faulty GPUs: one approval, one attempt."""
