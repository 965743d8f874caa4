"""What follows a verdict: refits, honest contrasts, conformal intervals, monitoring."""
