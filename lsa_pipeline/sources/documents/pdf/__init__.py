"""The parser of PDF files: line extraction, table detection and layout analysis."""
