"""The HTML pages, which call the same functions as the commands."""
