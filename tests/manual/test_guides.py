"""The guides' commands do what the guides say."""

import pytest

from memsync.device.device import Device
from tests.manual import pages, scenes
from tests.manual.reader import Reader, compare, exit_code_of
from tests.support.lab import DONE, FAILED, PARTIAL, posix_only


@posix_only
@pytest.mark.parametrize("page", pages.GUIDES, ids=lambda page: page.stem)
def test_a_guide_can_be_followed(page, tmp_path, monkeypatch):
    # Ids are random, and decide which device's wording of an overlap is the first.
    monkeypatch.setattr(Device, "id", property(lambda device: device.machine.name.encode().hex()))
    reader = Reader(page, tmp_path.resolve())
    getattr(scenes, page.stem.lower().replace("-", "_"))(reader)
    reader.finish()


def test_only_what_varies_may_differ():
    shown = ["0123456789  2026-01-01 09:00  laptop: 2 files", "...", "Done."]
    printed = ["abcdef0123 2027-02-03 10:11 laptop: 2 files", "one", "two", "Done."]
    assert compare(shown, printed) == {"0123456789": "abcdef0123"}
    assert compare(shown, [printed[0].replace("2 files", "3 files"), "Done."]) is None
    assert compare(shown, [*printed, "More."]) is None
    assert compare([], ["Anything."]) is None


def test_the_exit_code_follows_from_what_is_shown():
    shown = (["* a notice"], ["Sent.", "! a problem"], ["memsync: an error"])
    assert [exit_code_of("memsync sync", lines) for lines in shown] == [DONE, PARTIAL, FAILED]
