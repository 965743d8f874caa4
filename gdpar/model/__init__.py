"""The model: formulas, designs, families, identifiability and the penalised solver."""
