"""Joint models of several curves that share some parameters."""
