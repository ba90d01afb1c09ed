"""Every link and path in the manual leads somewhere."""

import re

import pytest
from markdown_it import MarkdownIt

from tests.manual import pages
from tests.support.lab import REPOSITORY

each_page = pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.relative_to(REPOSITORY).as_posix())


def tokens(page):
    return MarkdownIt().enable("table").parse(pages.read(page))


def inline(page, kind):
    return [child for token in tokens(page) for child in token.children or () if child.type == kind]


def links(page):
    """Each file that a page links to, with the heading, if one is named."""
    targets = [link.attrs["href"].partition("#") for link in inline(page, "link_open")]
    return [((page.parent / path).resolve() if path else page, name) for path, _, name in targets if "://" not in path]


def anchors(page):
    """The names that forges give to a page's headings."""
    found = tokens(page)
    headings = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_resolves(page):
    broken = [(file, name) for file, name in links(page) if not file.exists() or (name and name not in anchors(file))]
    assert not broken


@each_page
def test_every_path_in_the_repository_that_a_page_names_exists(page):
    words = [word.partition("::")[0] for code in inline(page, "code_inline") for word in code.content.split()]
    paths = [word for word in words if re.fullmatch(r"(memsync|tests|benchmarks|install|docs)/[\w/-]+\.\w+", word)]
    assert not [path for path in paths if not (REPOSITORY / path).exists()]


def test_the_readme_leads_to_every_page():
    readme = REPOSITORY / "README.md"
    assert set(pages.PAGES) - {file for file, _ in links(readme)} == {readme}


def test_every_page_that_the_program_names_exists():
    source = "".join(map(pages.read, (REPOSITORY / "memsync").rglob("*.py")))
    named = set(re.findall(r"docs/[\w/-]+\.md", source))
    assert named and not [path for path in named if not (REPOSITORY / path).exists()]
