"""Every kind of `Problem`, and what it means for `status`, `doctor` and the hooks."""

from enum import Flag, auto

from memsync.reports import Problem


class Trait(Flag):
    """What a kind of problem or notice implies."""

    NONE = 0
    PASSES = auto()  # It goes away by itself, and is worth telling only once it has lasted a day.
    LOSES_REMOTE = auto()  # The remote answered without our history, so what it had before counts for nothing.
    HOLDS_NOTHING = auto()  # Every note still reaches the remote.
    POINTER = auto()  # A project did not get its pointer.
    HELD = auto()  # Something is left out of every commit until a person acts.
    KEEPS_NOTES_HERE = auto()  # Notes written in a container would vanish with it.
    ROUTINE = auto()  # It needs nobody, so it is not saved for the next conversation's start.
    FOUND_AFRESH = auto()  # `status` does not repeat an earlier round's.
    AMISS = auto()  # Even as a notice, it belongs in the first line of `status`.


# Each row has its meaning as the manual gives it, its traits, and its kinds.
KINDS = (
    ("Passes by itself", Trait.PASSES, "offline stalled remote-moved busy"),
    ("The remote no longer has the store", Trait.LOSES_REMOTE, "no-repository not-a-store remote-damaged forged"),
    (
        "The remote needs you",
        Trait.NONE,
        "address certificate credentials git-setting host-key no-ssh proxy public refused remote-error remote-format "
        "newer-format too-large no-key wrong-key bad-key no-pyrage not-encrypted overdue no-remote unsynced",
    ),
    ("Held until you act", Trait.HELD | Trait.KEEPS_NOTES_HERE, "held secret"),
    ("A deletion is held", Trait.HELD, "deletions"),
    ("A file cannot be read", Trait.KEEPS_NOTES_HERE, "unreadable"),
    ("No pointer, but the notes sync", Trait.POINTER | Trait.HOLDS_NOTHING, "settings tracked old-client enclosed"),
    ("No pointer, and they do not", Trait.POINTER, "shared-native project"),
    ("Another tool's pointer", Trait.POINTER | Trait.KEEPS_NOTES_HERE, "foreign-pointer"),
    ("A file could not be written here", Trait.HOLDS_NOTHING, "brain skipped"),
    (
        "A command could not be done",
        Trait.NONE,
        "usage config disk damaged store-format not-migrated unexpected approval schedule not-forgotten not-purged "
        "not-replaced unsafe",
    ),
    ("A handoff", Trait.HOLDS_NOTHING, "handoff kept-out"),
    ("The garden", Trait.NONE, "garden claude call dropped uncommitted billed look-back resting torn"),
    (
        "Something does not sync, or not by itself",
        Trait.NONE,
        "uncovered hooks left-out not-carried no-rule rule-waits covers-nothing spare-copy orphan silent index",
    ),
    ("Waits, or has just begun", Trait.FOUND_AFRESH, "waiting kept-home now-syncs repeated"),
    ("How a project was adopted", Trait.ROUTINE, "matched unmatched linked-native"),
    (
        "What was done",
        Trait.NONE,
        "approved backed-up beyond-reach branch-changed copied-pointer deleted emptied encoding encrypted ephemeral "
        "forgotten history ignored kept-native linked merged new-key other-branches overlap renamed repaired replaced "
        "replaced-remote restored rewound same-origin set-up settled squashed still-syncs unclaimed undone unignored "
        "unlinked untried-key",
    ),
)
TRAITS = {kind: traits for _, traits, kinds in KINDS for kind in kinds.split()}
TRAITS["shared-native"] |= Trait.ROUTINE  # As a notice, it says that each project got its own copy.
for _kind in ("hooks", "schedule", "overdue", "uncovered", "kept-home", "rule-waits", "waiting"):
    TRAITS[_kind] |= Trait.AMISS


def has(problem: Problem, trait: Trait) -> bool:
    """Whether a problem is of a kind that has a trait."""
    return bool(TRAITS.get(problem.kind, Trait.NONE) & trait)
