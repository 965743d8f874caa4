"""What every layer shares: errors, the plan, clean input, evidence and result records."""
