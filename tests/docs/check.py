"""Compiles the C++ in the README and in docs/, and checks their links.

usage: check.py COMPILER [FLAG...]

A page becomes one function, in which each block sees those before it. What a page takes as given
is declared in given.h. The second column of the tables in pytorch.md is compiled too.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)


def pieces_of(page: Path) -> Iterator[tuple[int, str]]:
    """Each piece of C++, after the number of its first line."""
    text = page.read_text()
    for block in BLOCK.finditer(text):
        if block[1] == "cpp":
            yield text.count("\n", 0, block.start()) + 2, block[2]
    if page.name == "pytorch.md":
        for number, row in enumerate(text.splitlines(), 1):
            if row.startswith("| "):
                spans = re.findall("`(.*?)`", row.split("|")[2])
                yield number, "".join(f"(void)({span});" for span in spans)


def program() -> str:
    includes = ['#include "tests/docs/given.h"']
    functions = []
    for page in PAGES:
        body, depth = "", 0
        for line, code in pieces_of(page):
            includes += INCLUDE.findall(code)
            body += f'{{\n#line {line} "{page}"\n{INCLUDE.sub("", code)}\n'
            depth += 1
        name = page.stem.lower().replace("-", "_")
        functions.append(f"namespace {name}_page {{ void code() {{\n{body}{'}' * depth} }} }}")
    return "\n".join(includes + functions)


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links() -> Iterator[str]:
    for page in PAGES:
        prose = re.sub("`.*?`", "", BLOCK.sub("", page.read_text()))
        for link in re.findall(r"\]\((?!https?:)(.*?)\)", prose):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                yield f"{page}: the link to {link} is broken"


def main() -> int:
    broken = list(broken_links())
    print(*broken, sep="\n")
    how = ["-std=c++20", "-fsyntax-only", f"-I{ROOT}", f"-I{ROOT / 'include'}", "-xc++", "-"]
    compiled = subprocess.run([*sys.argv[1:], *how], input=program(), text=True)
    return 1 if broken or compiled.returncode != 0 else 0


if __name__ == "__main__":
    sys.exit(main())
