# SPDX-License-Identifier: MIT
"""Checks that the manual documents every flag and setting, and that its links resolve."""
import re

from harness import BUILD, SOURCE, run

PAGES = [SOURCE / "README.md", SOURCE / "NEWS.md", *sorted(SOURCE.glob("docs/*.md"))]
MAN_PAGES = sorted(SOURCE.glob("man/*.in"))


def manual(name):
    return (BUILD / "man" / name).read_text()


def test_the_manual_has_every_flag_and_setting():
    flags = set(re.findall(r"--([a-z-]+)", run("cgperfd", "--help").stdout))
    documented = set(re.findall(r"Fl -([a-z-]+)", manual("cgperfd.8")))
    keys = set(re.findall(r"^\.It Cm (\S+) No =", manual("cgperfd.conf.5"), re.M))
    assert flags == documented | keys

    help_text = run("cgperf", "--help").stdout
    for command in re.findall(r"^  ([a-z]+) ", help_text, re.M):
        assert f".Ss {command}\n" in manual("cgperf.1")
        help_text += run("cgperf", command, "--help").stdout
    assert set(re.findall(r"--([a-z-]+)", help_text)) == set(
        re.findall(r"Fl -([a-z-]+)", manual("cgperf.1")))


def prose(page):
    """Returns a Markdown page without its fenced blocks."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links(page):
    """Returns the file and the anchor, which may be empty, of each link within the project."""
    return [((page.parent / path).resolve() if path else page, anchor)
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))]


def anchors(page):
    """Returns the anchors that GitHub makes of a page's headings."""
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


def test_the_links_in_markdown_pages_resolve():
    for page in PAGES:
        for target, anchor in links(page):
            assert target.exists(), (page.name, target)
            assert not anchor or anchor in anchors(target), (page.name, target.name, anchor)


def test_the_references_in_man_pages_resolve():
    for page in MAN_PAGES:
        text = page.read_text()
        for name in re.findall(r"@docdir@/(\S+\.md)", text):
            assert SOURCE / "docs" / name in PAGES, (page.name, name)
        for name, section in re.findall(r"^\.Xr (\S*cgperf\S*) (\d)", text, re.M):
            assert SOURCE / "man" / f"{name}.{section}.in" in MAN_PAGES, (page.name, name)
        for heading in re.findall(r"^\.Sx (.*?)(?: [.,;])?$", text, re.M):
            assert re.search(f"^\\.S[hs] {heading}$", text, re.M), (page.name, heading)


def test_the_readme_links_to_every_page():
    readme, *others = PAGES + MAN_PAGES
    assert set(others) - {target for target, _ in links(readme)} == set()
