"""The parsers of Word and PowerPoint files, and the Office Open XML markup that they share."""
