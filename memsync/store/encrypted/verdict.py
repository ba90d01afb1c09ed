"""What a remote holds, as far as some keys can tell, and what to say if that is not what it should be."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from memsync.errors import RemoteError
from memsync.store.commits import Commits
from memsync.store.encrypted.key import GIVE_KEY, Key
from memsync.store.encrypted.keyring import Keyring
from memsync.store.encrypted.outer import chain, checked, claimed_key
from memsync.store.layout import RULES_FORMAT, format_of, is_new_repository, read_marker

REPAIR = "Nothing was merged or sent. Find out who can push there, then run `memsync encrypt --repair`."


class Holds(Enum):
    """What a remote holds."""

    NOTHING = auto()  # At most what a forge puts in a new repository.
    OURS = auto()
    FORGED = auto()  # It was ours, and someone without the key has changed it.
    OLD_KEY = auto()
    OTHER_KEY = auto()
    NEWER_FORMAT = auto()
    PLAIN = auto()
    FOREIGN = auto()


class Verdict(NamedTuple):
    """`genuine` is the newest outer commit that passes its check, and `key` what it passes with."""

    holds: Holds
    genuine: str | None = None
    key: Key | None = None


def judge(outer: Commits, head: str | None, keys: Sequence[Key], keyring: Keyring, *, was_ours: bool) -> Verdict:
    """Nothing is decrypted. `was_ours` says that this remote has been seen encrypted with our key."""
    if head is None or all(is_new_repository(outer.snapshot(commit.id)) for commit in outer.walk(head)):
        return Verdict(Holds.NOTHING)
    by_id, first_claim = {key.id: key for key in keys}, None
    for commit in chain(outer, head):
        claim = claimed_key(outer, commit)
        if claim in by_id and checked(outer, by_id[claim], commit):
            return Verdict(Holds.OURS if commit.id == head else Holds.FORGED, commit.id, by_id[claim])
        first_claim = claim or first_claim
    marker = read_marker(outer.trees, outer.snapshot(head))
    if format_of(marker) > RULES_FORMAT:
        return Verdict(Holds.NEWER_FORMAT)
    if first_claim and first_claim not in by_id:
        return Verdict(Holds.OLD_KEY if keyring.has_retired(first_claim) else Holds.OTHER_KEY)
    if first_claim or was_ours:
        return Verdict(Holds.FORGED)
    return Verdict(Holds.FOREIGN if marker is None else Holds.PLAIN)


_REFUSALS = {
    Holds.FORGED: ("forged", "a commit there fails its check: it was altered, or made without the key", REPAIR),
    Holds.OLD_KEY: (
        "forged",
        "it is encrypted with a key that this device has replaced",
        f"{REPAIR} If that key is the right one, run `memsync key FILE`.",
    ),
    Holds.OTHER_KEY: (
        "wrong-key",
        "it is encrypted with another key",
        f"{GIVE_KEY} If no device has that key, run `memsync encrypt --repair --new-key`.",
    ),
    Holds.NEWER_FORMAT: (
        "newer-format",
        "it is in a later format than this release knows",
        "Please upgrade memsync. If no device has a later release, run `memsync encrypt --repair`.",
    ),
    Holds.PLAIN: (
        "not-encrypted",
        "it is not encrypted, and this device sends only encrypted notes",
        "Run `memsync encrypt` to merge and encrypt it, or `memsync remote URL` for another remote.",
    ),
    Holds.FOREIGN: (
        "not-a-store",
        "it holds something other than memory",
        "Nothing was sent. Make an empty repository, then run `memsync remote URL`.",
    ),
}


def refusal(holds: Holds, subject: str) -> RemoteError:
    """Why a remote cannot be used."""
    kind, cause, remedy = _REFUSALS[holds]
    return RemoteError(kind, subject, cause, remedy)
