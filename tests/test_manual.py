"""The manual's links lead somewhere, and so do the code's references to it."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = [
    ROOT / "Makefile",
    *(
        path
        for folder in ("eddl", "conf", "examples", "experiments")
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".py", ".yaml", ".md", ".js", ".html")
    ),
]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them: a repeated heading gets -1, -2 and so on."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    counts = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_every_page_that_the_code_names_exists():
    named = [
        (link, str(source.relative_to(ROOT)))
        for source in SOURCES
        for link in re.findall(r"docs/\w+\.md(?:#[\w-]+)?", source.read_text(encoding="utf-8"))
    ]
    assert named
    assert [(link, source) for link, source in named if not resolves(link, PAGES[0])] == []
