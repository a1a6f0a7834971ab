"""Finding the header of a CSV or TSV file, and comparing the names in it."""

import csv
from pathlib import Path

TITLE_LINES = 50  # that may stand above the header


def fold(name: str) -> str:
    """A column's name, apart from letter case and the choice of spaces, hyphens or underscores."""
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def find_header(path: Path, landmark: str) -> tuple[int, str, list[str]]:
    """The header's line number, the separator, and the names."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = [file.readline(1 << 20) for _ in range(TITLE_LINES)]
    candidates = [
        (
            number,
            separator,
            next(csv.reader([line], delimiter=separator, skipinitialspace=True), []),
        )
        for number, line in enumerate(lines, 1)
        for separator in ",;\t|"
    ]

    def likeness(candidate: tuple[int, str, list[str]]) -> tuple[bool, int]:
        names = [fold(name) for name in candidate[2] if name.strip()]
        return len(names) > 1 and fold(landmark) in names, len(names)

    return max(candidates, key=likeness)
