"""The manual's programs, links and version."""

import re


def pages(root):
    return [*root.glob("*.md"), root / "problems/README.md", *(root / "docs").glob("*.md")]


def blocks(page, languages):
    return re.findall(rf"```(?:{languages})\n(.*?)```", page.read_text(), re.S)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def examples(root):
    return [path.read_text() for path in (root / "examples").rglob("*.*") if path.suffix != ".pyc"]


def test_snippets_are_taken_from_compiled_examples(root):
    def lines(text):
        return "\n".join(line.strip() for line in text.strip().splitlines())

    known = [lines(example) for example in examples(root)]
    for page in pages(root):
        for snippet in blocks(page, "cpp|python"):
            assert any(lines(snippet) in example for example in known), f"{page}:\n{snippet}"


def test_readme_and_tutorial_have_whole_programs(root):
    programs = blocks(root / "README.md", "cpp") + blocks(root / "docs/getting-started.md", "cpp|txt")
    assert programs
    assert set(programs) <= set(examples(root))


def test_links_lead_to_a_file_and_a_heading(root):
    for page in pages(root):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`.*?`", "", prose(page))):
            target = page.parent / file if file else page
            assert target.exists(), f"{page}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", prose(target), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (page, anchor)


def test_reference_has_every_mathematical_function(root):
    """Macros declare them, so Doxygen does not miss one."""
    comment, _, code = (root / "include/odefuse/core/math.hpp").read_text().partition("namespace odefuse {")
    declared = set(re.findall(r"^ODEFUSE_DETAIL_(?:UNARY|BINARY|PUBLISH)\((\w+)\)", code, re.M))
    assert "exp" in declared
    assert declared <= set(re.findall(r"`(\w+)", comment))


def test_version_is_the_same_everywhere(root):
    def first(file, pattern):
        return re.search(pattern, (root / file).read_text(), re.M)[1]

    macros = re.findall(r"#define ODEFUSE_VERSION_\w+ (\d+)", (root / "include/odefuse/core/version.hpp").read_text())
    assert {
        first("CMakeLists.txt", r"odefuse VERSION (\S+)"),
        first("CITATION.cff", r"^version: (\S+)"),
        first("CHANGELOG.md", r"^## (\S+)"),
    } == {".".join(macros)}
