"""Count the words, the character n-grams and the codes of texts, by their hashes.

Hashes let a word that training never saw match itself. A text is only split at its
spaces, and each distinct chunk is analysed once.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer

from .._numerics.arrays import Array

#: The bits of a hash.
BITS = 20
#: Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile("[\u3040-\u9fff]|[^\\W_\u3040-\u9fff]+")


def words(chunk: str) -> list[str]:
    """Return the runs of letters and digits."""
    return _WORD.findall(chunk)


def _trigrams(word: str) -> list[str]:
    return [f" {word} "[i : i + 3] for i in range(len(word))]


def _grams(chunk: str) -> list[str]:
    return [gram for run in re.findall(r"[^\W_]+", chunk) for gram in _trigrams(run)]


def _codes(chunk: str) -> list[str]:
    """Return a model number or the like, without its punctuation."""
    return ["".join(words(chunk))] if re.search(r"\d", chunk) else []


def _code_grams(chunk: str) -> list[str]:
    return [gram for code in _codes(chunk) for gram in _trigrams(code)]


ANALYSERS: tuple[Callable[[str], list[str]], ...] = words, _grams, _codes, _code_grams


def _hashed(tokens: list[list[str]]) -> sparse.csr_array:
    hasher = FeatureHasher(
        2**BITS, input_type="string", dtype=np.float32, alternate_sign=False
    )
    return sparse.csr_array(hasher.transform(tokens))


def hashes(tokens: Sequence[str] | Array) -> Array:
    """Return the hash of each token."""
    return (
        _hashed([[token] for token in tokens]).indices
        if len(tokens)
        else np.zeros(0, int)
    )


def count_tokens(columns: list[list[str]]) -> list[list[sparse.csr_array]]:
    """Return for each column of texts its counts under each of the `ANALYSERS`."""
    n, texts = len(columns[0]), [text for column in columns for text in column]
    vectorizer = CountVectorizer(analyzer=str.split, dtype=np.float32)
    # The last text keeps the vocabulary from being empty.
    chunks = sparse.csr_array(vectorizer.fit_transform([*texts, "."]))
    names = vectorizer.get_feature_names_out()
    contents = [_hashed([analyse(name) for name in names]) for analyse in ANALYSERS]
    return [
        [chunks[start : start + n] @ tokens for tokens in contents]
        for start in range(0, len(texts), n)
    ]
