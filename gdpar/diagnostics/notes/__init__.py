"""What is worth knowing, but is no violation."""
