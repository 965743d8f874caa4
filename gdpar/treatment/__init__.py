"""The average effect of a treatment by double machine learning, and whether it means anything."""
