"""Durations in options and in the configuration."""

from datetime import timedelta


def parse_duration(text: str | timedelta) -> timedelta:
    """Parse a duration such as 90s, 30m, 26h or 7d. Raises ValueError if it is invalid or negative."""
    from dask.utils import parse_timedelta  # a slow import

    try:
        seconds = parse_timedelta(text)
        if seconds >= 0:
            return timedelta(seconds=seconds)
    except KeyError, IndexError, ValueError, OverflowError:
        pass
    raise ValueError(f"expected a duration such as 30m, 26h or 7d, found {text!r}")
