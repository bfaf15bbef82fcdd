"""The README and the pages of docs/, taken apart into code, links and headings."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]

_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
_INDENTED = re.compile(r"(?<=\n\n)(?: {4}.*\n)+")
_INLINE = re.compile(r"`([^`]+)`")


class Page:
    def __init__(self, path):
        self.path, self.text = path, path.read_text()
        self._prose = _FENCED.sub("", self.text)

    def blocks(self, *languages):
        """Each starts with blank lines, so that a traceback or a compiler gives the line of the page."""
        found = (block for block in _FENCED.finditer(self.text) if block[1] in languages)
        return ["\n" * self.text.count("\n", 0, block.start(2)) + block[2] for block in found]

    def shell_lines(self):
        """The lines of its shell sessions and indented blocks, and the code in its sentences."""
        text = "".join(self.blocks("", "sh") + _INDENTED.findall(self._prose)).replace("\\\n", "")
        return text.splitlines() + [" ".join(code.split()) for code in _INLINE.findall(self._prose)]

    def links(self):
        targets = re.findall(r"\]\(([^)\s]+)\)", _INLINE.sub("", self._prose))
        return [target for target in targets if "://" not in target]

    def anchors(self):
        """As GitHub makes them of the headings."""
        headings = re.findall(r"^#+ (.*)", self._prose, re.MULTILINE)
        counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
        return {f"{name}-{index}" if index else name for name, count in counts.items() for index in range(count)}


PAGES = {path.name: Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
