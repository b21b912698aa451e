"""Finding the record boundaries of CSV data, in which quoted cells may contain line breaks.

A file can be sharded only at such a boundary, and Arrow's parser does not report offsets.
"""

from typing import NamedTuple

import numpy as np

from lsa_pipeline.sources.tabular.record_splitting import CR, LF, find_line_ends

QUOTE, SPACE = b'" '


class QuoteScan(NamedTuple):
    record_ends: np.ndarray  # the offset after each record's line terminator
    opening_quotes: np.ndarray  # the offsets of the quotes that start a cell
    malformed_quotes: np.ndarray  # the offsets of quotes that close in the middle of a cell, or never close
    has_literal_quotes: bool  # whether an unquoted cell contains a quote


def scan_quotes(data: bytes, delimiter: str, has_initial_space: bool) -> QuoteScan:
    """Track the quoting state like Arrow's parser, where a quote is special only at the start of a cell."""
    view, line_ends = np.frombuffer(data, np.uint8), find_line_ends(data)
    is_cell_boundary = np.isin(np.arange(256), [ord(delimiter), LF, CR])
    quotes = np.flatnonzero(view == QUOTE)
    # Consecutive quotes are processed as one run.
    run_indices = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    starts, lengths = quotes[run_indices], np.diff(run_indices, append=len(quotes))
    is_at_cell_start = is_cell_boundary[view[starts - 1]] | (starts == 0)
    if has_initial_space:
        is_at_cell_start |= (
            (starts > 1)
            & (view[starts - 1] == SPACE)
            & (view.take(starts - 2, mode="clip") == ord(delimiter))
        )

    # A run of even length does not change the state. An odd run after a delimiter toggles it. Any other odd
    # run either closes a cell or is literal text, so it resets the state to unquoted.
    is_odd = lengths % 2 == 1
    toggle_counts = np.cumsum(is_odd & is_at_cell_start)
    counts_at_reset = np.maximum.accumulate(np.where(is_odd & ~is_at_cell_start, toggle_counts, 0))
    is_quoted = np.append(False, (toggle_counts - counts_at_reset) % 2 == 1)
    is_quoted_before, is_quoted_after = is_quoted[:-1], is_quoted[1:]

    is_opening, stops = is_at_cell_start & ~is_quoted_before, starts + lengths
    next_bytes, second_bytes = view.take(stops, mode="clip"), view.take(stops + 1, mode="clip")
    # One space after a closing quote is tolerated.
    is_at_cell_end = (
        (stops == len(view))
        | is_cell_boundary[next_bytes]
        | ((next_bytes == SPACE) & is_cell_boundary[second_bytes])
    )
    is_malformed = (is_quoted_before | is_opening) & ~is_quoted_after & ~is_at_cell_end
    is_malformed[-1:] |= is_quoted_after[-1:]
    return QuoteScan(
        record_ends=line_ends[~is_quoted[np.searchsorted(starts, line_ends - 1)]],
        opening_quotes=starts[is_opening],
        malformed_quotes=starts[is_malformed],
        has_literal_quotes=bool((~is_quoted_before & ~is_opening).any()),
    )
