"""What users call and hold. `gdpar` exports the public names."""
