"""The content-addressed cache of stage results."""
