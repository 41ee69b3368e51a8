"""The manual's pages, and the examples, links and headings in their Markdown."""

import re
import shlex
from collections import Counter
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def _inline(page, *kinds):
    return [own for token in _tokens(page) for own in token.children or () if own.type in kinds]


def blocks(page):
    """The language and text of each block of code. An indented one has no language."""
    kinds = "fence", "code_block"
    return [(token.info.strip(), token.content) for token in _tokens(page) if token.type in kinds]


def commands(script):
    """The words of each command. No shell runs them, so only `&&` may join them."""
    found = []
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        found += [list(words) for joint, words in groupby(lexer, "&&".__eq__) if not joint]
    return found


def page_commands(page):
    return [words for kind, text in blocks(page) if kind == "sh" for words in commands(text)]


def spans(page):
    """The code within sentences and tables."""
    return [token.content for token in _inline(page, "code_inline")]


def links(page):
    return [
        own.attrGet("href") or own.attrGet("src") for own in _inline(page, "link_open", "image")
    ]


def anchors(page):
    """Those that GitHub makes of the headings."""
    tokens = _tokens(page)
    titles = Counter(
        re.sub(r"[^\w -]", "", "".join(own.content for own in title.children).lower())
        for opening, title in pairwise(tokens)
        if opening.type == "heading_open"
    )
    return {
        title.replace(" ", "-") + (f"-{repeat}" if repeat else "")
        for title, count in titles.items()
        for repeat in range(count)
    }
