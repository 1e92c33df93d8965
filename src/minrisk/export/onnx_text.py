"""`TextLookup` in ONNX.

ONNX cannot trim text, and its case conversion depends on the locales that are installed. So a text that is
not an exact key is matched by regular expressions: one for each bit of the code, which matches the keys
whose code has that bit.
"""

import re
from collections import defaultdict
from itertools import batched

import numpy as np

from minrisk.export.onnx_builder import GraphBuilder
from minrisk.export.tensor import TextLookup

# What `str.split` takes for whitespace, in the syntax of RE2.
_WHITESPACE = r"[\t-\r\x1c-\x20\x85\p{Z}]"
# These keep each expression within the memory that RE2 allows it.
_MAX_CODES_PER_GROUP = 255
_MAX_GROUP_LENGTH = 50_000


def add_text_lookup(builder: GraphBuilder, lookup: TextLookup, text: str) -> str:
    """Return the codes of the string tensor `text`."""
    keys = np.array(list(lookup.codes), object)
    if not lookup.caseless_codes:
        return builder.add_lookup(text, keys, lookup.codes.values(), lookup.default)
    codes = builder.add_lookup(text, keys, lookup.codes.values(), np.nan)
    patterns: dict[int, list[str]] = defaultdict(list)
    for key, code in lookup.caseless_codes.items():
        patterns[code].append(f"(?i:{f'{_WHITESPACE}+'.join(map(_escape_pattern, key.split()))})")
    for key, code in lookup.codes.items():
        if key.lower() not in lookup.caseless_codes:
            patterns[code].append(_escape_pattern(key))
    alternatives = {code: "|".join(code_patterns) for code, code_patterns in patterns.items()}
    group_size = min(max(_MAX_GROUP_LENGTH // max(map(len, alternatives.values())), 1), _MAX_CODES_PER_GROUP)
    for group in batched(alternatives.items(), group_size, strict=False):
        matched_codes = _add_group_lookup(builder, dict(group), text)
        codes = builder.add_node("Where", builder.add_node("IsNaN", codes), matched_codes, codes)
    return builder.add_node(
        "Where", builder.add_node("IsNaN", codes), builder.add_constant(lookup.default), codes
    )


def _add_group_lookup(builder: GraphBuilder, patterns: dict[int, str], text: str) -> str:
    """Return the code whose pattern matches `text`, or NaN. No two patterns match the same text."""
    bit_values = [1 << bit for bit in range(len(patterns).bit_length())]
    matches = []
    for bit_value in bit_values:
        selected = [pattern for number, pattern in enumerate(patterns.values(), 1) if number & bit_value]
        pattern = f"{_WHITESPACE}*(?:{'|'.join(selected)}){_WHITESPACE}*"
        matches.append(builder.add_node("RegexFullMatch", text, pattern=pattern))
    bits = builder.add_node("Concat", *matches, axis=1)
    terms = builder.add_node(
        "Where", bits, builder.add_constant(bit_values, np.int64), builder.add_constant(0, np.int64)
    )
    numbers = builder.add_reduction("ReduceSum", terms)
    return builder.add_node("Gather", builder.add_constant([np.nan, *patterns]), numbers)


def _escape_pattern(text: str) -> str:
    return re.sub(r"[\x00-/:-@\[-`{-\x7f]", lambda match: f"\\x{ord(match[0]):02x}", text)
