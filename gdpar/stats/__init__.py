"""Statistical kernels on arrays. They know nothing of models, tables or verdicts."""
