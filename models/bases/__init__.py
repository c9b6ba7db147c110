"""The basis functions φ(x), one module per family."""
