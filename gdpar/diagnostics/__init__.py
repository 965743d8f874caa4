"""The validity battery: statistics on arrays, the three conditions, and the verdict."""
