"""Training methods, each written once as a plain step."""
