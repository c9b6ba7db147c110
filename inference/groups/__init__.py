"""Global fits: several curves that share some parameters."""
