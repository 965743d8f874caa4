"""From a formula and data to a fitted model on any path, and the tables that describe it."""
