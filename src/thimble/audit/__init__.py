"""Finding label noise, label conflicts, outliers and data leakage."""
