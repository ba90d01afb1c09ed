"""The merge of a set-up's folder."""

from hypothesis import given
from hypothesis import strategies as st

from memsync.notes.blob import Blob
from memsync.notes.kinds import PACKAGES, VALUES
from memsync.notes.setup_merge import dump_value

LISTS = st.lists(st.sampled_from("abcd"), unique=True)
PERMISSIONS = st.fixed_dictionaries({}, optional={"allow": LISTS, "deny": LISTS, "defaultMode": st.sampled_from("xyz")})
FOLDERS = PERMISSIONS.map(lambda value: {"permissions.json": Blob.of(dump_value(value))})


@given(FOLDERS, FOLDERS, FOLDERS)
def test_a_setting_merges_alike_on_both_devices_and_once_only(base, ours, theirs):
    merged = VALUES.merge(base, ours, theirs).files
    assert VALUES.merge(base, theirs, ours).files == merged
    assert len(VALUES.merge(base, merged, theirs, again=True).files) == len(merged)


def skill(name, **more):
    texts = {"SKILL.md": "Run go.\n", "go": "one\ntwo\nthree\n", **more}
    return {f"{name}/{path}": Blob.of(text.encode()) for path, text in texts.items()}


def test_an_edit_follows_a_renamed_skill_and_a_new_file_keeps_the_old_one_whole():
    assert PACKAGES.merge(skill("a"), skill("b"), skill("a", go="new\n")).files == skill("b", go="new\n")
    assert PACKAGES.merge(skill("a"), skill("b"), skill("a", more="x")).files == skill("b") | skill("a", more="x")


def test_a_removal_that_was_cut_short_is_finished():
    assert PACKAGES.merge(skill("a"), {"a/go": skill("a")["a/go"]}, {}, again=True).files == {}
