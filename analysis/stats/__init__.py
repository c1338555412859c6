"""Statistics. SciPy and statsmodels do every test."""
