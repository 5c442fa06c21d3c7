"""Write docs/performance.md and the README's headline figures, from the tables in results/."""

import argparse
import sys
from pathlib import Path

from measurements.page import headline, page

from eddl.errors import EddlError, report, require
from eddl.record.files import writing

ROOT = Path(__file__).resolve().parent.parent
START, END = "<!-- headline -->", "<!-- /headline -->"


def generate(root: Path) -> dict[Path, str]:
    """The text that each of the two files should have."""
    results, readme = root / "results", root / "README.md"
    before, _, rest = readme.read_text(encoding="utf-8").partition(START)
    _, end, after = rest.partition(END)
    require(end, f"{readme} needs the line {START}, and later the line {END}.")
    return {
        root / "docs" / "performance.md": page(results),
        readme: f"{before}{START}\n{headline(results)}\n{END}{after}",
    }


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    try:
        for path, text in generate(ROOT).items():
            with writing(path):
                path.write_text(text, encoding="utf-8")
            print(path)
    except EddlError as error:
        return report(error)
    return 0


if __name__ == "__main__":
    sys.exit(main())
