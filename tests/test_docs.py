"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

from tests.manual import ROOT, has_examples, run_page
from tests.server import Server

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The page on feeds has a test of its own, which checks its results too.
EXAMPLES = [page for page in PAGES if has_examples(page) and page.name != "feed.md"]


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", EXAMPLES, ids=name)
@pytest.mark.slow
def test_the_examples_run(page, tmp_path):
    with Server(tmp_path) as server:
        assert run_page(page, server, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        file, _, anchor = target.partition("#")
        linked = page.parent / file if file else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w\- ]", "", h).lower().replace(" ", "-") for h in headings
            }, target
