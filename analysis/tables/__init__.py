"""The report's tables, and their forms as Markdown, LaTeX and CSV."""
