"""Erasure: remove objects from every version and cache entry, and keep them out of later builds."""
