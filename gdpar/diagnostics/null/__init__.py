"""The null model: the best account of the data as one population in one regime."""
