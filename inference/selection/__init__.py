"""Model comparison and selection."""
