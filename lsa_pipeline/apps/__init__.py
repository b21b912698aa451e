"""Applications, built on the reader. Import each from its own module."""
