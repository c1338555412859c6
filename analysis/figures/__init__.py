"""Figures at the width of a column or a page, in colours that colour-blind readers can tell apart."""
