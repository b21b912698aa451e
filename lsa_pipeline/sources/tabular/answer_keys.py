"""Resolving the answer key of each exam item to the text of its correct options."""

import re
from string import ascii_lowercase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.sources.tabular.text_columns import cast_to_text, is_empty, is_list_type
from lsa_pipeline.utils.arrow import (
    arrow_to_numpy,
    combine_chunks,
    numpy_to_arrow,
    to_string_array,
    to_string_scalar,
)

BOOLEAN_FORM = "boolean"  # inferred for a file of only true or false items
_NO_OPTION = -1
_BOOLEANS = {"true": "True", "t": "True", "false": "False", "f": "False"}
_LABEL_SEPARATOR = re.compile(r"""[\s,;|+&()\[\]{}'"]+|\band\b|(?<=[a-z])[/.]""")


def _get_option_texts(options: dict[str, pa.Array]) -> list[pa.Array]:
    """Return one column for each option, also if the file stores the options as one list column."""
    if not options:
        return []
    first_column = combine_chunks(next(iter(options.values())))
    if len(options) > 1 or not is_list_type(first_column.type):
        return list(map(cast_to_text, options.values()))
    lists = first_column.cast(pa.list_(pa.string()))
    option_count = pc.max(pc.list_value_length(lists)).as_py() or 1
    return [cast_to_text(pc.list_slice(lists, index, index + 1)) for index in range(option_count)]


def _build_label_lookups(names: list[str], option_count: int) -> dict[str, dict[str, int]]:
    """Return, for each answer form but text, the option index of each lowercase label."""
    index_by_letter = dict(zip(ascii_lowercase, range(option_count), strict=False))
    index_by_name = {}
    if len(names) == option_count:
        index_by_name = {name.lower(): index for index, name in enumerate(names)}
        # Options named "A" or "Option A" keep their letters, whatever the order of the columns.
        suffixes = [name.lower().replace("_", " ").split()[-1] for name in names]
        if len(set(suffixes) & set(ascii_lowercase)) == option_count:
            index_by_letter = {suffix: index for index, suffix in enumerate(suffixes)}
    order = [index for _, index in sorted(index_by_letter.items())] + list(
        range(len(index_by_letter), option_count)
    )
    return {
        "letter": index_by_letter | index_by_name,
        "number": {str(number): index for number, index in enumerate(order, 1)},
        "index": {str(number): index for number, index in enumerate(order)},
    }


def _resolve_labels(key: str, lookup: dict[str, int]) -> list[int]:
    """Return the indices that a lowercase key such as "b", "a, c", "ac" or "[0, 2]" selects."""
    if (index := lookup.get(re.sub(r"^\(|(\.0+|[.)])$", "", key))) is not None:
        return [index]
    labels = list(filter(None, _LABEL_SEPARATOR.split(key)))
    if key.isalpha() and list(key) == sorted(set(key)):  # a word is rarely in alphabetical order
        labels = list(key)
    return [lookup[label] for label in labels] if all(label in lookup for label in labels) else []


def _resolve_texts(key: str, options: list[str]) -> list[int]:
    """Return the indices that a lowercase list of options' texts selects."""
    for separator in "\n|;,":
        texts = [text.strip() for text in key.split(separator)]
        if all(text and text in options for text in texts):
            return list(map(options.index, texts))
    return []


def _resolve_keys(keys: pa.Array, names: list[str], option_texts: list[pa.Array]) -> dict[str, np.ndarray]:
    """Return, for each answer form, the mask of the selected options, of shape (len(keys), option_count)."""
    lowercase_keys, option_count = pc.utf8_lower(keys), len(option_texts)
    lowercase_options = list(map(pc.utf8_lower, option_texts))
    text_indices = np.full(len(keys), _NO_OPTION)
    # Exact matches are applied last, to distinguish options that differ only in case.
    for key_column, columns in (lowercase_keys, lowercase_options), (keys, option_texts):
        for index, column in enumerate(columns):
            text_indices[arrow_to_numpy(pc.equal(key_column, column))] = index
    text_indices[is_empty(keys)] = _NO_OPTION
    masks, is_text = {}, text_indices != _NO_OPTION
    encoded = lowercase_keys.dictionary_encode()
    for form, lookup in _build_label_lookups(names, option_count).items():
        mask = np.zeros((len(encoded.dictionary), option_count), bool)
        for code, key in enumerate(encoded.dictionary.to_pylist()):
            mask[code, _resolve_labels(key, lookup)] = True
        masks[form] = mask[arrow_to_numpy(encoded.indices)]
        masks[form][is_text & (masks[form].sum(axis=1) > 1)] = False  # "1,2" is the text of an option
    masks["text"] = text_indices[:, None] == np.arange(option_count)
    is_list = arrow_to_numpy(pc.match_substring_regex(keys, "[\n|;,]"))
    for row in np.flatnonzero(is_list & ~is_text).tolist():
        options = [column[row].as_py() for column in lowercase_options]
        masks["text"][row, _resolve_texts(lowercase_keys[row].as_py(), options)] = True
    return masks


def infer_answer_forms(keys: pa.Array, options: dict[str, pa.Array]) -> tuple[str, ...]:
    """Return the answer forms that resolve the largest number of `keys`, a sample of one file."""
    keys = cast_to_text(keys)
    distinct_keys = set(pc.utf8_lower(keys).to_pylist()) - {""}
    if distinct_keys <= _BOOLEANS.keys() and distinct_keys - {"f"}:
        return (BOOLEAN_FORM,)
    masks = _resolve_keys(keys, list(options), _get_option_texts(options))
    match_counts = {form: int(mask.any(axis=1).sum()) for form, mask in masks.items()}
    return tuple(form for form, count in match_counts.items() if count == max(match_counts.values()))


def find_correct_options(
    keys: pa.Array, options: dict[str, pa.Array], forms: tuple[str, ...]
) -> tuple[pa.Array, dict[int, str]]:
    """Return each row's correct options, one to a line, and an error message by row index if it has none."""
    keys, option_texts = cast_to_text(keys), _get_option_texts(options)
    masks = _resolve_keys(keys, list(options), option_texts)
    selected, is_ambiguous = np.zeros_like(masks["text"]), np.zeros(len(keys), bool)
    # A key that the file's own `forms` do not resolve may still be a letter or an option's text.
    for candidate_forms in (["text"],) if BOOLEAN_FORM in forms else (forms, ("letter", "text")):
        is_unresolved = ~selected.any(axis=1)
        for mask in map(masks.__getitem__, candidate_forms):
            is_match = is_unresolved & mask.any(axis=1)
            is_ambiguous |= is_match & selected.any(axis=1) & (selected != mask).any(axis=1)
            selected[is_match] = mask[is_match]
    all_texts = pa.concat_arrays([*option_texts, to_string_array([])])
    rows, indices = np.nonzero(selected)
    selected_texts = all_texts.take(numpy_to_arrow(indices * len(keys) + rows))
    offsets = numpy_to_arrow(np.append(0, np.cumsum(selected.sum(axis=1))))
    correct_texts = pc.binary_join(
        pa.LargeListArray.from_arrays(offsets, selected_texts), to_string_scalar("\n")
    )
    is_invalid = is_ambiguous | ~selected.any(axis=1)
    is_invalid[rows[is_empty(selected_texts)]] = True
    errors, boolean_texts = {}, []
    for row in np.flatnonzero(is_invalid).tolist():
        key = keys[row].as_py()[:40]
        boolean = _BOOLEANS.get(key.lower(), "")
        # A true or false item has no options, or only those two.
        is_boolean = boolean and (
            BOOLEAN_FORM in forms
            or {column[row].as_py().lower() for column in option_texts} <= {"", *_BOOLEANS}
        )
        boolean_texts.append(boolean)
        if is_boolean:
            continue
        if is_ambiguous[row]:
            errors[row] = (
                f"the answer {key!r} may mean more than one option. "
                "Set `answer_as` to letter, number (from 1), index (from 0) or text"
            )
        elif selected[row].any():
            errors[row] = f"the answer {key!r} names an empty option"
        elif key:
            errors[row] = (
                f"the answer {key!r} names none of the options ({', '.join(options) or 'TRUE, FALSE'})"
            )
        else:
            errors[row] = "the answer is empty"
    return pc.replace_with_mask(
        correct_texts, numpy_to_arrow(is_invalid), to_string_array(boolean_texts)
    ), errors
