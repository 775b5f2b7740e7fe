"""The finite set of words and unknown-word classes that a model's lexicon is a distribution over."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .signatures import berkeley_signatures, learnt_signatures

#: The id of a word that has neither an entry nor a class. Every state gives it weight 0.
UNKNOWN = -1
_REMEMBERED = 20_000  # unseen words whose classes are kept
SCHEMES = ("none", "learnt", "berkeley")


def escape(word: str) -> str:
    """A word as a bracketed tree spells it."""
    return word.replace("(", "-LRB-").replace(")", "-RRB-")


def canonical(word: str) -> str:
    """The spelling under which a treebank's word is stored, and under which a typed word is retried."""
    return escape(word if word.isascii() else unicodedata.normalize("NFC", word))


@dataclass(frozen=True)
class Vocabulary:
    """Ids count the words, and then the classes."""

    words: tuple[str, ...]
    classes: tuple[str, ...] = ()
    scheme: str = "none"  # how an unknown word finds its class
    usual_tags: tuple[str, ...] = ()  # for the learnt scheme: each word's commonest tag

    def __len__(self) -> int:
        return len(self.words) + len(self.classes)

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words))))

    @cached_property
    def class_ids(self) -> dict[str, int]:
        return dict(zip(self.classes, range(len(self.words), len(self))))

    @cached_property
    def _respelt_ids(self) -> dict[str, int]:
        return {canonical(word): index for word, index in self.word_ids.items() if not word.isalnum()}

    @cached_property
    def _recently_unseen(self) -> dict[tuple[str, bool], int]:
        return {}

    def name(self, index: int) -> str:
        """A word, or a class as one token that reads back as that class."""
        return self.words[index] if index < len(self.words) else f"<{self.classes[index - len(self.words)]}>"

    def encode(self, sentence: Sequence[str]) -> list[int]:
        ids = list(map(self.word_ids.get, sentence))
        if None in ids:
            unseen = self._recently_unseen
            if len(unseen) > _REMEMBERED:
                unseen.clear()
            for position, found in enumerate(ids):
                if found is None:
                    key = sentence[position], position == 0
                    if (found := unseen.get(key)) is None:
                        found = unseen[key] = self._encode_unseen(*key)
                    ids[position] = found
        return ids  # type: ignore[return-value]

    def _encode_unseen(self, typed: str, first: bool) -> int:
        word = canonical(typed)
        if word in self.word_ids:
            return self.word_ids[word]
        if not (word.isascii() and word.isalnum()) and word in self._respelt_ids:
            return self._respelt_ids[word]
        if word.startswith("<") and word.endswith(">") and word[1:-1] in self.class_ids:
            return self.class_ids[word[1:-1]]
        return self.classify(word, first)

    def classify(self, word: str, first: bool) -> int:
        """The most specific class that the model has for a word, which may be the first of its sentence."""
        if self.scheme == "none":
            return UNKNOWN
        if self.scheme == "berkeley":
            names = berkeley_signatures(word, first, word.lower() in self.word_ids)
        else:
            names = learnt_signatures(word, first, self.tag_of_other_case(word))
        return next((self.class_ids[name] for name in names if name in self.class_ids), UNKNOWN)

    def tag_of_other_case(self, word: str) -> str:
        """The commonest tag of the same word in another letter case, or the empty string."""
        for other in (word.lower(), word.capitalize()):
            if other != word and other in self.word_ids:
                return self.usual_tags[self.word_ids[other]]
        return ""
