"""Test posteriors with exact solutions, each of which is difficult to sample for a different reason."""
