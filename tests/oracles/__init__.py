"""Independent implementations and reference data that the library is compared with."""
