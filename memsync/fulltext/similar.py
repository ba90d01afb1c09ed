"""Pure: which notes say the same thing, by the cosine of their TF-IDF vectors.

Comparing all pairs would be quadratic. So each note is filed under its weightiest terms, and compared only with the
few notes that are filed beside it most often.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, filterfalse, islice
from operator import mul

from memsync.fulltext.text import terms_of

# Among one person's published notes, about 36 of the 37 pairs that were this alike stated one fact.
ALIKE = 0.35
_LONGEST = 1200  # Bytes. A note states its rule first, and then tells the story.
_KEYS, _NEIGHBOURS, _COMPARED = 10, 10, 3
# What any note about the user may say, and the words that Claude Code asks it to use. Rarity cannot tell them: the
# commonest words of a language are rare among notes of which few are in it.
_EMPTY_WORDS = """
a about after all also always an and any apply are as at be because been before but by can do don dont feedback for
from has have how i if in into is it its may me my never no not of on only or prefer prefers s should so t than that
the their them then they this to use user want wants was we were what when which who why will with would you your —
aber auf aus benutzer das dass dem den der die ein eine er es für immer ist mit möchte nicht nie nutzer sich sie sind
soll und von weil wenn werden zu avec car ce dans de des du elle est et il jamais l la le les ne parce pas pour qu que
qui sont sur toujours un une utilisateur veut com con del e el em en las lo los não nunca o os para por porque quer
quiere se sempre siempre um uma usuario y che di è gli mai non per perché utente vuole altijd dat een gebruiker het
niet nooit omdat op van voor wil в всегда для и из как на не никогда но он она по пользователь потому с хочет что
чтобы это
"""
_EMPTY = frozenset(terms_of(_EMPTY_WORDS.encode()))
Vector = dict[bytes, float]


def alike(texts: Sequence[bytes], places: Sequence[str]) -> list[list[int]]:
    """The groups of texts, by number, in which each is like another that comes from a different place."""
    counts = [Counter(filterfalse(_EMPTY.__contains__, terms_of(text[:_LONGEST]))) for text in texts]
    holders = Counter(chain.from_iterable(counts))
    rarity = {term: 1 + math.log((1 + len(texts)) / (1 + held)) for term, held in holders.items()}
    vectors = [_vector(count, rarity) for count in counts]
    lengths = [math.hypot(*vector.values()) for vector in vectors]
    groups = [[number] for number in range(len(texts))]
    for one, beside in enumerate(_neighbours(vectors, {term for term, held in holders.items() if held > 1})):
        strangers = (other for other in beside if places[other] != places[one] and groups[other] is not groups[one])
        for other in islice(strangers, _COMPARED):
            ours, theirs = vectors[one], vectors[other]
            product = sum(ours[term] * theirs[term] for term in ours.keys() & theirs.keys())
            if product >= ALIKE * lengths[one] * lengths[other]:
                smaller, larger = sorted((groups[one], groups[other]), key=len)
                larger += smaller
                for member in smaller:
                    groups[member] = larger
    return sorted(sorted(group) for number, group in enumerate(groups) if len(group) > 1 and group[0] == number)


def _vector(count: Mapping[bytes, int], rarity: Mapping[bytes, float]) -> Vector:
    """The square root keeps a language's commonest words from outweighing the rest."""
    return dict(zip(count, map(mul, map(math.sqrt, count.values()), map(rarity.__getitem__, count)), strict=True))


def _neighbours(vectors: Sequence[Vector], shared: set[bytes]) -> Iterator[list[int]]:
    """For each text, some earlier ones that have its key terms. Those that have the most come first."""
    filed: dict[bytes, list[int]] = {}
    for number, vector in enumerate(vectors):
        keys = sorted(filter(shared.__contains__, vector), key=vector.__getitem__, reverse=True)[:_KEYS]
        beside = Counter(chain.from_iterable(filed.get(key, [])[-_NEIGHBOURS:] for key in keys))
        yield sorted(beside, key=beside.__getitem__, reverse=True)
        for key in keys:
            filed.setdefault(key, []).append(number)
