"""Parsers of documents, and the chunking of their text into passages."""
