"""Presentation of results: tables, plots, HTML pages and output files."""
