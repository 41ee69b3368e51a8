from urllib.parse import unquote, urlsplit

import pytest
from docs.manual import PAGES, ROOT, anchors, links


def broken_links(page):
    broken = []
    for link in links(page):
        parts = urlsplit(link)
        target = page.parent / unquote(parts.path) if parts.path else page
        if not parts.scheme and not (
            target.exists() and (not parts.fragment or parts.fragment in anchors(target))
        ):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", sorted({*PAGES, *ROOT.glob("*.md")}), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# `auto`, the model's\n[a](#auto-the-models) [b](a.md#auto)\n\n| ![c](c.jpg) |\n|---|\n"
    )
    assert broken_links(page) == ["a.md#auto", "c.jpg"]


def test_the_readme_leads_to_every_page():
    readme, *pages = PAGES
    linked = {ROOT / urlsplit(link).path for link in links(readme)}
    assert [page.name for page in pages if page not in linked] == []
