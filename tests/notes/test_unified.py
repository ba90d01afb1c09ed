"""The unified diff that `review` and `diff` show."""

import re

from hypothesis import given
from hypothesis import strategies as st

from memsync.notes.diff import unified

LINES = st.lists(st.sampled_from(["a", "b", "", "```", "# x", *"0123456789"]), max_size=30)


@given(LINES, LINES, LINES, LINES)
def test_applying_it_gives_the_new_text(before, was, now, after):
    old, new = [*before, *was, *after, *was], [*before, *now, *after]
    result, position = [], 0
    for line in unified(old, new):
        if match := re.fullmatch(r"@@ -(\d+)(,\d+)? \+(\d+)(,\d+)? @@", line):
            start = int(match[1]) - (match[2] != ",0")
            result, position = result + old[position:start], start
            assert len(result) == int(match[3]) - (match[4] != ",0")
            continue
        if line[0] != "+":
            assert old[position] == line[1:]
            position += 1
        if line[0] != "-":
            result.append(line[1:])
    assert result + old[position:] == new
