"""The HTTP service: a JSON API and HTML pages over a store's current version."""
