"""Leftmost-longest matching of known phrases in a stream of stems."""

from collections.abc import Sequence

import numpy as np


class PhraseMatcher:
    """A trie over the stems of `phrases`, traversed from all positions of a stream at once."""

    def __init__(self, phrases: Sequence[str]) -> None:
        self._stem_ids: dict[str, int] = {}  # from 1; 0 denotes a stem that is in no phrase
        transitions: dict[int, int] = {}  # from (node << 32 | stem id) to the child node; the root is 0
        terminal_nodes = {}
        for phrase_index, phrase in enumerate(phrases):
            node = 0
            for stem in phrase.split(" "):
                stem_id = self._stem_ids.setdefault(stem, len(self._stem_ids) + 1)
                node = transitions.setdefault(node << 32 | stem_id, len(transitions) + 1)
            terminal_nodes[node] = phrase_index
        self._edge_keys = np.array(sorted(transitions), np.int64)
        self._edge_targets = np.array([transitions[key] for key in sorted(transitions)], np.int64)
        self._node_phrases = np.full(len(transitions) + 1, -1)  # the phrase that ends at each node, or -1
        self._node_phrases[list(terminal_nodes)] = list(terminal_nodes.values())

    def find_matches(
        self, stems: list[str], stream: np.ndarray, text_ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find the non-overlapping matches, preferring the leftmost and then the longest.

        Args:
            stems: The stems that `stream` refers to.
            stream: Indices into `stems`, of shape (token_count,).
            text_ends: Ascending positions in `stream` that no match may span.

        Returns:
            The start position, the length and the phrase index of each match.
        """
        stem_ids = np.array([self._stem_ids.get(stem, 0) for stem in stems], np.int64)[stream]
        starts = np.flatnonzero(stem_ids)
        max_lengths = text_ends[np.searchsorted(text_ends, starts, "right")] - starts
        lengths, phrase_indices = np.zeros((2, len(starts)), np.int64)
        active, nodes, depth = np.arange(len(starts)), np.zeros(len(starts), np.int64), 0
        while len(active):
            keys = nodes << 32 | stem_ids[starts[active] + depth]
            edges = np.searchsorted(self._edge_keys, keys).clip(max=len(self._edge_keys) - 1)
            has_edge = self._edge_keys[edges] == keys
            active, nodes, depth = active[has_edge], self._edge_targets[edges[has_edge]], depth + 1
            is_terminal = self._node_phrases[nodes] >= 0
            lengths[active[is_terminal]] = depth
            phrase_indices[active[is_terminal]] = self._node_phrases[nodes[is_terminal]]
            can_extend = max_lengths[active] > depth
            active, nodes = active[can_extend], nodes[can_extend]
        selected, previous_end = [], 0
        matches = np.flatnonzero(lengths)
        for match, start, length in zip(
            matches, starts[matches].tolist(), lengths[matches].tolist(), strict=True
        ):
            if start >= previous_end:
                selected.append(match)
                previous_end = start + length
        return starts[selected], lengths[selected], phrase_indices[selected]
