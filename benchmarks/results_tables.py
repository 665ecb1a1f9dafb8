"""Copy the reports' tables into docs/results.md: python benchmarks/results_tables.py [PROJECT]

Between a line `<!-- reports/prm/index.html: Floors -->` and the next `<!-- end -->`, it writes the
tables of that section of that report. The tables of a report that was not built stay as they are.
"""

import re
import sys
from pathlib import Path

from bs4 import BeautifulSoup, Tag

RESULTS = Path(__file__).parents[1] / "docs/results.md"
BLOCK = re.compile(r"(<!-- (reports/\S+): (.+?) -->\n).*?(<!-- end -->)", re.S)
DRAWN = "worse | better"  # the column of intervals as pictures


def _text(cell: Tag) -> str:
    """A claim's cell is cut to its id and measure, with which its small print starts."""
    if detail := cell.small:
        name, _, metric = detail.text.partition(";")[0].partition(": ")
        return f"`{name.partition('.')[2]}`: {metric}"
    return re.sub(r"([|<*\\])", r"\\\1", " ".join(cell.text.split()))


def _markdown(table: Tag) -> str:
    header, *rows = (row.find_all(["th", "td"]) for row in table.find_all("tr"))
    kept = [number for number, cell in enumerate(header) if cell.text != DRAWN]
    lines = [f"| {' | '.join(_text(row[number]) for number in kept)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(kept) + "|", *lines[1:]])


def with_tables(document: str, project: Path) -> str:
    def block(found: re.Match[str]) -> str:
        opening, report, title, end = found.groups()
        if not (project / report).is_file():
            print(f"{report} is not built, so its table '{title}' stays.")
            return found[0]
        page = BeautifulSoup((project / report).read_text("utf-8"), "html.parser")
        sections = (s for s in page.find_all("section") if s.h2 and s.h2.text == title)
        tables = [_markdown(table) for s in sections for table in s.find_all("table")]
        if not tables:
            sys.exit(f"error: {report} has no table under '{title}'")
        return opening + "\n" + "\n\n".join(tables) + "\n\n" + end

    return BLOCK.sub(block, document)


if __name__ == "__main__":
    project = Path(sys.argv[1] if sys.argv[1:] else ".")
    RESULTS.write_text(with_tables(RESULTS.read_text("utf-8"), project), "utf-8")
