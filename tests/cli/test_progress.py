"""What a slow command shows on a terminal, and what the library tells of its stages."""

import io
import time
from dataclasses import replace

import pytest

import memsync
from memsync.cli import progress
from tests.support.lab import note


@pytest.fixture
def line(monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(progress, "_REFRESH", 0.001)
    line = progress.ProgressLine()
    yield line
    line.clear()


def test_each_slow_command_counts_its_stages_and_says_when_they_are_over(lab):
    for name in ("app", "old"):
        lab.a.project(f"code/{name}", {f"n{number}.md": note(f"n{number}") for number in range(20)})
    told = []
    machine = replace(lab.a.machine, progress=lambda *report: told.append(report))
    for command, stages in (
        (lambda: memsync.migrate(machine, remote=lab.remote), {"Copying", "Scanning", "Packing", "Sending"}),
        (lambda: memsync.search(machine, "fact"), {"Indexing"}),
        (lambda: memsync.log(machine), {"Reading"}),
        (lambda: memsync.review(machine), {"Comparing"}),
        (lambda: memsync.refresh_brain(machine, lab.a.home / "Brain"), {"Writing the Brain"}),
        (lambda: memsync.purge(machine, "~/code/old"), {"Rewriting history", "Packing"}),
        (lambda: memsync.uninstall(machine), {"Detaching"}),
    ):
        told.clear()
        command()
        assert stages <= {stage for stage, _, _ in told} and told[-1] == ("", 0, 0)
        assert all(0 <= done < total for stage, done, total in told if stage)


def test_a_long_step_is_named_without_another_report_and_then_wiped(line, monkeypatch):
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    line("Packing", 1200, 3000)
    deadline = time.monotonic() + 20
    while not screen.getvalue() and time.monotonic() < deadline:
        time.sleep(0.001)
    line.clear()
    assert screen.getvalue() == "Packing: 1,200 of 3,000\r" + " " * 23 + "\r"


def test_nothing_is_drawn_while_ssh_may_be_asking(line, monkeypatch):
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    line("Fetching", 0, 1)
    assert screen.getvalue() == "Fetching...\r"
    time.sleep(0.03)
    assert screen.getvalue() == "Fetching...\r"


def test_a_quick_command_draws_nothing(line, monkeypatch):
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    monkeypatch.setattr(progress, "_PATIENCE", 60)
    line("Scanning", 0, 2)
    line.clear()
    assert screen.getvalue() == ""
