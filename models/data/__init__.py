"""Parsing, validation and QR reduction of the input data."""
