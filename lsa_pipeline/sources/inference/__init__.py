"""Inferring an initial configuration from the content of the input, for `lsa init`."""
