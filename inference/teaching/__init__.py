"""Teaching tools for chapter 1 of PRML."""
