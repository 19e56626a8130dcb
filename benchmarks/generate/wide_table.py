"""A CSV table of 5,000 zones with many further columns of numbers."""

from pathlib import Path

ROWS = 5000


def generate(path: Path, columns: int) -> None:
    with path.open("w") as file:
        print("name", "start_ns", "duration_ns", *(f"counter_{n}" for n in range(columns)), sep=",", file=file)
        for row in range(ROWS):
            print(f"job {row % 9}", 10 * row, 5, *(row * n % 1000 for n in range(columns)), sep=",", file=file)
