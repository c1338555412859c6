"""The report's page and its files."""
