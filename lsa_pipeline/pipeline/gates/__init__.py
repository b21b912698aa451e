"""The quality gates that a candidate must pass before it is published."""
