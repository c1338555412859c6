"""Results in; tests, tables, figures and the report out."""
