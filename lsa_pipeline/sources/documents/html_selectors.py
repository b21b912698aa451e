"""Matching CSS selectors in linear time.

The HTML parser's own matching backtracks, so its time is exponential in a selector's combinators. It is given
only compound selectors, such as `p.note`, and the combinators are applied to their results.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tinycss2
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from lsa_pipeline.sources.limits import check_count

MAX_MATCHING_STEPS = 10_000_000
_PARSER_TESTS_PER_STEP = 50  # of a compound selector on an element, which run in C
_SIBLING_TESTS_PER_STEP = 1000


class Selector(NamedTuple):
    steps: list[tuple[str, str]]  # a combinator, which is "" at first, and the compound selector after it
    specificity: tuple[int, int, int]  # any pseudo-class counts as a class
    required_names: frozenset[str]  # such as ".note" and "#top", in lowercase: no page without them matches


def parse_selectors(tokens: list[Any]) -> list[Selector]:
    """Parse a rule's selector list. Those with `:has()` or a combinator inside a function are left out."""
    groups: list[list[Any]] = [[]]
    for token in tokens:
        if token == ",":
            groups.append([])
        else:
            groups[-1].append(token)
    return [
        Selector(steps, *_compute_specificity(group))
        for group in groups
        if not any(map(_has_nested_combinator, group)) and (steps := _split_at_combinators(group))
    ]


def _split_at_combinators(tokens: list[Any]) -> list[tuple[str, str]]:
    steps: list[tuple[str, list[Any]]] = []
    combinator = ""
    for token in tokens:
        if token.type == "whitespace":
            combinator = combinator or " "
        elif token in (">", "+", "~"):
            combinator = token.value
        elif combinator or not steps:
            steps.append((combinator if steps else "", [token]))
            combinator = ""
        else:
            steps[-1][1].append(token)
    return [(combinator, tinycss2.serialize(compound)) for combinator, compound in steps]


def _has_nested_combinator(token: Any) -> bool:
    if token.type != "function":
        return False
    if token.lower_name.startswith("nth-"):
        return any(argument.type == "ident" and argument.lower_value == "of" for argument in token.arguments)
    selectors = parse_selectors(token.arguments)
    is_complete = len(selectors) == 1 + token.arguments.count(",")
    return token.lower_name == "has" or not is_complete or any(len(item.steps) > 1 for item in selectors)


def _compute_specificity(tokens: list[Any]) -> tuple[tuple[int, int, int], frozenset[str]]:
    """Return the specificity and the required names."""
    names, class_count, type_count = [], 0, 0
    for previous, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "hash":
            names.append(f"#{token.value}".lower())
        elif previous == "." and token.type == "ident":
            names.append(f".{token.value}".lower())
        class_count += token.type == "[] block" or previous in (".", ":")
        type_count += token.type == "ident" and previous not in (".", ":")
    return (sum(name[0] == "#" for name in names), class_count, type_count), frozenset(names)


def _get_parent(node: LexborNode) -> LexborNode | None:
    return node.parent


def _get_previous_element(node: LexborNode) -> LexborNode | None:
    previous = node.prev
    while previous and not previous.is_element_node:
        previous = previous.prev
    return previous


class SelectorMatcher:
    """Matches selectors in `tree`, which has at most `tag_count` elements, within MAX_MATCHING_STEPS."""

    def __init__(self, tree: LexborHTMLParser, tag_count: int) -> None:
        self._tree, self._tag_count, self._step_count = tree, tag_count, 0
        self._nodes_by_compound: dict[str, list[LexborNode]] = {}

    def find_matches(self, selector: Selector) -> set[int]:
        """Return the `mem_id` of each matching element."""
        mem_ids = set[int]()
        for combinator, compound in selector.steps:
            nodes = self._match_compound(compound)
            get_next = _get_previous_element if combinator in ("+", "~") else _get_parent
            if combinator in (" ", "~"):
                nodes = self._filter_transitively(nodes, get_next, mem_ids)
            elif combinator:
                nodes = [node for node in nodes if (other := get_next(node)) and other.mem_id in mem_ids]
            if not (mem_ids := {node.mem_id for node in nodes}):
                break
        return mem_ids

    def _add_steps(self, count: int) -> None:
        self._step_count += count
        check_count("steps of matching CSS selectors", self._step_count, MAX_MATCHING_STEPS)

    def _match_compound(self, compound: str) -> list[LexborNode]:
        if compound not in self._nodes_by_compound:
            self._add_steps(self._tag_count // _PARSER_TESTS_PER_STEP)
            if ":nth-" in compound.lower():  # each test counts the element's siblings
                self._add_steps(
                    len(self._match_compound(compound.partition(":")[0] or "*")) ** 2
                    // _SIBLING_TESTS_PER_STEP
                )
            try:
                self._nodes_by_compound[compound] = self._tree.css(compound)
            except SelectolaxError:
                self._nodes_by_compound[compound] = []  # a browser ignores an unknown selector too
        self._add_steps(len(self._nodes_by_compound[compound]))
        return self._nodes_by_compound[compound]

    def _filter_transitively(
        self, nodes: list[LexborNode], get_next: Callable[[LexborNode], LexborNode | None], mem_ids: set[int]
    ) -> list[LexborNode]:
        """Return the `nodes` from which repeating `get_next` reaches one of `mem_ids`."""
        is_reached, matches = dict.fromkeys(mem_ids, True), []
        for node in nodes:
            path, other = [], get_next(node)
            while other and other.mem_id not in is_reached:
                path.append(other.mem_id)
                other = get_next(other)
            is_match = other is not None and is_reached[other.mem_id]
            is_reached.update(dict.fromkeys(path, is_match))
            matches += [node] * is_match
        self._add_steps(len(is_reached))
        return matches
