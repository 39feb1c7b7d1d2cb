"""Columns of free text or tags, encoded by their words and the words' character n-grams."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils.extmath import randomized_svd

from lapmcm._inputs.tables._categories import normalize_cells, normalize_distinct_values
from lapmcm._inputs.tables._cells import Cells
from lapmcm._inputs.tables._columns import Column, DroppedColumn
from lapmcm._utils import Floats, Sparse

#: The letters of scripts that put no spaces between words: Thai to Myanmar, Khmer, kana and Han.
UNSPACED_LETTER = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_NGRAM_SIZES = (4,)
#: In those scripts a word has one or two characters.
_UNSPACED_NGRAM_SIZES = (1, 2)
#: A word's terms are divided by this power of their number, so that long words do not dominate.
_LENGTH_EXPONENT = 1 / 3
_COMPONENT_COUNT = 32
_MAX_TERM_COUNT = 10_000
#: The terms and the components are fitted on at most this many rows.
_MAX_FITTED_ROW_COUNT = 10_000


@dataclass(frozen=True, eq=False)
class TextColumn(Column):
    """The leading singular vectors of the terms' tf-idf."""

    #: Words, and character n-grams with the prefix "#".
    terms: NDArray[np.object_]
    idf: Floats
    components: Floats
    mean: Floats

    @classmethod
    def fit(cls, cells: Cells) -> Column:
        name = str(cells.name)
        texts = sorted(normalize_cells(cells))
        texts = texts[:: 1 + (len(texts) - 1) // _MAX_FITTED_ROW_COUNT]
        text_words, word_terms, terms = _find_terms(texts)
        row_counts = (text_words @ word_terms > 0).sum(axis=0)
        indices = np.argsort(-row_counts, kind="stable")[:_MAX_TERM_COUNT]
        indices = np.sort(indices[row_counts[indices] > 1])
        if len(indices) == 0:
            return DroppedColumn(name, "its texts have no term in common")
        idf = 1 + np.log((1 + len(texts)) / (1 + row_counts[indices]))
        word_weights, word_vectors = _factor_tf_idf(text_words, word_terms[:, indices], idf)
        tf_idf = word_weights @ word_vectors
        component_count = min(_COMPONENT_COUNT, *tf_idf.shape)
        components = randomized_svd(tf_idf, component_count, transpose=False, random_state=0)[2].T
        scores = tf_idf @ components
        if (deviation := np.sqrt(scores.var(axis=0).sum())) < 1e-6:
            return DroppedColumn(name, "it holds identifiers")
        mean = scores.mean(axis=0) / deviation
        return cls(name, terms[indices], idf, components / deviation, mean)

    def encode(self, cells: Cells) -> Floats:
        texts = normalize_distinct_values(cells).tolist()
        text_words, word_terms, _ = _find_terms(texts, self.terms)
        word_weights, word_vectors = _factor_tf_idf(text_words, word_terms, self.idf)
        return (word_weights @ (word_vectors @ self.components) - self.mean)[cells.distinct.codes]

    def __str__(self) -> str:
        return f"text, by {len(self.terms)} terms"


def _find_terms(
    texts: list[str], terms: NDArray[np.object_] | None = None
) -> tuple[Sparse, Sparse, NDArray[np.object_]]:
    """Return which words each text has, which terms each word has, and the terms."""
    word_counter = CountVectorizer(token_pattern=r"\w+", binary=True)
    text_words = word_counter.fit_transform([*texts, "_"])[:-1]  # It needs at least one word.
    term_counter = CountVectorizer(analyzer=_list_terms, vocabulary=terms, binary=True)
    word_terms = term_counter.fit_transform(word_counter.get_feature_names_out())
    terms = term_counter.get_feature_names_out()
    return sparse.csr_array(text_words), sparse.csr_array(word_terms), terms


def _factor_tf_idf(text_words: Sparse, word_terms: Sparse, idf: Floats) -> tuple[Sparse, Sparse]:
    """Return two factors of the tf-idf matrix: the texts' word weights, and the words' vectors.

    A text is the sum of its words' vectors, divided by the root of their squared norms' sum.
    """
    length_factors = np.maximum(word_terms.sum(axis=1), 1.0) ** -_LENGTH_EXPONENT
    word_vectors = sparse.diags_array(length_factors) @ word_terms @ sparse.diags_array(idf)
    norms = np.sqrt(text_words @ word_vectors.power(2).sum(axis=1))
    return sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ text_words, word_vectors


def _list_terms(word: str) -> Iterable[str]:
    """Yield a word and its character n-grams, which include the word's boundaries."""
    yield word
    is_unspaced = UNSPACED_LETTER.search(word) is not None
    padded_word = word if is_unspaced else f" {word} "
    for size in _UNSPACED_NGRAM_SIZES if is_unspaced else _NGRAM_SIZES:
        for start in range(len(padded_word) - size + 1):
            yield "#" + padded_word[start : start + size]
