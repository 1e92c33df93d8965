"""The schema of a column of free text, whose features are the TF-IDF weights of its n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from minrisk.preprocessing.parsing import (
    NO_HINTS,
    Column,
    NotationHints,
    broadcast_to_rows,
    factorize_text,
    is_text,
)
from minrisk.runtime.arrays import FloatArray, IndexArray, SparseMatrix

CHARACTER_NGRAM_LENGTHS = range(2, 6)
# The vocabulary has the most frequent n-grams of each type that occur in at least two distinct texts.
MIN_DOCUMENT_COUNT = 2
MAX_TERM_COUNT = 50_000
# It is built from at most this many texts, which bounds the time and the memory of `fit`.
MAX_VOCABULARY_DOCUMENTS = 50_000
# A column is free text from this many distinct cells, this proportion of them, and this many words in each.
MIN_DISTINCT_COUNT = 20
MIN_DISTINCT_PROPORTION = 0.3
MIN_MEAN_WORD_COUNT = 3
_MAX_INSPECTED_TEXTS = 1000
# Two characters of a script without spaces count as a word.
_WORD_PATTERN = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}|\pL[^\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]*"
)
_SYMBOL_PATTERN = r"[^\pL\pM\pN\s]"
_SEPARATOR = "\n"


class _TermCounts(NamedTuple):
    terms: list[str]
    counts: SparseMatrix  # (n_texts, n_terms)


@dataclass(frozen=True)
class Vocabulary:
    """The n-grams of one type, and their inverse document frequencies."""

    joined_terms: str  # separated by line feeds, which a model file stores more compactly than a list
    idf: FloatArray = field(compare=False)

    @classmethod
    def infer(cls, term_counts: _TermCounts, min_document_count: int) -> Self:
        """Return the vocabulary of the most frequent terms."""
        terms, counts = term_counts
        frequencies = np.bincount(counts.indices, minlength=len(terms))
        frequent = np.flatnonzero(frequencies >= min_document_count).tolist()
        frequent.sort(key=terms.__getitem__)  # Ties must not depend on the order of the rows.
        frequent.sort(key=(-frequencies).tolist().__getitem__)
        kept = frequent[:MAX_TERM_COUNT]
        idf = 1 + np.log((1 + counts.shape[0]) / (1 + frequencies[kept]))
        return cls(_SEPARATOR.join(terms[index] for index in kept), idf)

    @cached_property
    def indices_by_term(self) -> dict[str, int]:
        """The index of each term's feature."""
        terms = self.joined_terms.split(_SEPARATOR) if self.joined_terms else []
        return {term: index for index, term in enumerate(terms)}

    def compute_weights(self, term_counts: _TermCounts) -> SparseMatrix:
        """Return (1 + log count) idf for each text and known term, with rows of unit length."""
        terms, counts = term_counts
        lookup = self.indices_by_term
        features = np.array([lookup.get(term, -1) for term in terms], np.intp)
        known = np.flatnonzero(features >= 0)
        weights = counts @ _count_pairs(known, features[known], (len(terms), len(self.idf)))
        weights.sort_indices()
        weights.data = (1 + np.log(weights.data)) * self.idf[weights.indices]
        norms = np.sqrt(weights.power(2) @ np.ones(len(self.idf)))
        weights.data /= np.repeat(norms, np.diff(weights.indptr))
        return weights


@dataclass(frozen=True)
class TextSchema:
    """The vocabularies of one column: of words and pairs of words, and of characters within a word."""

    kind: ClassVar[str] = "text"
    name: str
    words: Vocabulary
    characters: Vocabulary

    @classmethod
    def infer(cls, name: str, column: Column) -> Self:
        """Return the schema of a normalized column."""
        text = factorize_text(column)[0]
        if len(text) > MAX_VOCABULARY_DOCUMENTS:
            text = text.take(np.argsort(_hash_texts(text))[:MAX_VOCABULARY_DOCUMENTS])
        min_document_count = MIN_DOCUMENT_COUNT if len(text) >= MIN_DISTINCT_COUNT else 1
        return cls(name, *(Vocabulary.infer(each, min_document_count) for each in _count_ngrams(text)))

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.words.idf) + len(self.characters.idf)

    def describe(self) -> str:
        """Return the size of the vocabulary."""
        return f"{len(self.words.idf):,} word and {len(self.characters.idf):,} character n-grams"

    def get_feature_names(self) -> list[str]:
        """Return a name for each n-gram."""
        names = [f"{self.name} has {term!r}" for term in self.words.indices_by_term]
        return names + [f"{self.name} has characters {term!r}" for term in self.characters.indices_by_term]

    def parse(self, column: Column, hints: NotationHints = NO_HINTS) -> FloatArray:
        """Return a hash of each cell, which tells equal rows from others, or NaN for an empty cell."""
        text, text_indices = factorize_text(column)
        return broadcast_to_rows(_hash_texts(text), text_indices)

    def compute_features(self, column: Column) -> SparseMatrix:
        """Return the features of each cell. Those of an empty cell are zero."""
        text, text_indices = factorize_text(column)
        word_counts, character_counts = _count_ngrams(pa.concat_arrays([text, pa.array([""], text.type)]))
        blocks = [self.words.compute_weights(word_counts), self.characters.compute_weights(character_counts)]
        return sp.hstack(blocks, format="csr")[text_indices]  # The index -1 selects the empty text.


def holds_free_text(column: Column) -> bool:
    """Return whether the cells of a normalized column are varied phrases, rather than names of categories."""
    if not is_text(column):
        return False
    text, text_indices = factorize_text(column)
    if len(text) < max(MIN_DISTINCT_COUNT, MIN_DISTINCT_PROPORTION * np.count_nonzero(text_indices >= 0)):
        return False
    sample = text.take(np.arange(0, len(text), -(-len(text) // _MAX_INSPECTED_TEXTS)))
    return bool(pc.mean(pc.count_substring_regex(sample, _WORD_PATTERN)).as_py() >= MIN_MEAN_WORD_COUNT)


def _hash_texts(text: Column) -> FloatArray:
    hashes = pd.util.hash_array(text.to_numpy(zero_copy_only=False), categorize=False)
    return (hashes >> np.uint64(11)).astype(np.float64)  # 53 bits are exact.


def _count_ngrams(text: Column) -> tuple[_TermCounts, _TermCounts]:
    """Return the counts of the word n-grams and of the character n-grams. A symbol is a word by itself."""
    normalized = pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))
    token_lists = pc.utf8_split_whitespace(pc.replace_substring_regex(normalized, _SYMBOL_PATTERN, r" \0 "))
    tokens = pc.list_flatten(token_lists)
    is_word = pc.binary_length(tokens).to_numpy() > 0
    rows = pc.list_parent_indices(token_lists).to_numpy()[is_word]
    encoded = tokens.filter(is_word).dictionary_encode()
    words = encoded.dictionary.to_pylist()
    word_indices = encoded.indices.to_numpy().astype(np.int64)
    word_counts = _count_pairs(rows, word_indices, (len(text), len(words)))

    is_pair = rows[:-1] == rows[1:]
    pair_indices, pair_keys = pd.factorize((word_indices[:-1] * len(words) + word_indices[1:])[is_pair])
    pairs = [f"{words[key // len(words)]} {words[key % len(words)]}" for key in pair_keys.tolist()]
    pair_counts = _count_pairs(rows[1:][is_pair], pair_indices, (len(text), len(pairs)))

    ngrams, ngram_counts_by_word = _count_character_ngrams(words)
    return (
        _TermCounts(words + pairs, sp.hstack([word_counts, pair_counts], format="csr")),
        _TermCounts(ngrams, word_counts @ ngram_counts_by_word),
    )


def _count_character_ngrams(words: Sequence[str]) -> _TermCounts:
    """Return the n-grams of each word, which is padded with a space at both ends."""
    indices_by_ngram: dict[str, int] = {}
    indices: list[int] = []
    counts = []
    for word in words:
        padded = f" {word} "
        ngrams = [
            padded[start : start + length]
            for length in CHARACTER_NGRAM_LENGTHS
            for start in range(len(padded) - length + 1)
        ]
        indices += [indices_by_ngram.setdefault(ngram, len(indices_by_ngram)) for ngram in ngrams]
        counts.append(len(ngrams))
    rows = np.repeat(np.arange(len(words)), np.array(counts, np.intp))
    shape = (len(words), len(indices_by_ngram))
    return _TermCounts(list(indices_by_ngram), _count_pairs(rows, np.array(indices, np.intp), shape))


def _count_pairs(rows: IndexArray, columns: IndexArray, shape: tuple[int, int]) -> SparseMatrix:
    return sp.csr_matrix((np.ones(len(rows)), (rows, columns)), shape)
