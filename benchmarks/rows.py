"""The rows of the results table, each of which judges itself against its goal."""

from benchmarks.measuring import Cost

HEADER = "| Work | zonestore | Beside | Its cost | Result | Goal | Met |\n|---|---|---|---|---|---|---|"


def timing(
    work: str,
    ours: Cost,
    beside: str = "",
    theirs: Cost | None = None,
    *,
    faster: float | None = None,
    within: float | None = None,
    under_mb: float | None = None,
    under_s: float | None = None,
) -> str:
    """The goals: `faster` times as fast as the other, at most `within` times as long, a peak `under_mb`, `under_s`."""
    goals: dict[str, bool] = {}
    result = "not run" if beside and not theirs else ""
    if theirs:
        ratio = ours.wall_s / theirs.wall_s
        result = f"{_figure(1 / ratio)}x as fast" if faster else f"{_figure(ratio)}x as long"
        if faster:
            goals[f"{faster:g}x" if faster > 1 else "faster"] = 1 / ratio >= faster
        if within:
            goals[f"at most {within:g}x"] = ratio <= within
    if under_mb and ours.peak_mb:
        goals[f"under {under_mb:,.0f} MB"] = ours.peak_mb < under_mb
    if under_s:
        goals[f"under {under_s:g} s"] = ours.wall_s < under_s
    met = ("yes" if all(goals.values()) else "**no**") if goals else ""
    return _line(work, _cost(ours), beside, _cost(theirs) if theirs else "", result, ", ".join(goals), met)


def size(work: str, ours_mb: float, beside: str, theirs_mb: float, *, most: float) -> str:
    """The goal is a size of at `most` this share of the other."""
    share = ours_mb / theirs_mb
    sizes = f"{_figure(ours_mb)} MB", beside, f"{_figure(theirs_mb)} MB"
    return _line(work, *sizes, f"{share:.0%}", f"at most {most:.0%}", "yes" if share <= most else "**no**")


def same(what: str, ours: object, theirs: object) -> None:
    """No figure is printed for an answer that differs from the peer's, or is empty."""
    if ours != theirs or not ours:
        raise AssertionError(f"{what}: zonestore gave {str(ours)[:400]}, and the peer {str(theirs)[:400]}")


def _cost(cost: Cost) -> str:
    if cost.cpu_s is None:
        return f"{_figure(cost.wall_s * 1000)} ms" if cost.wall_s < 1 else f"{_figure(cost.wall_s)} s"
    return f"{cost.wall_s:.2f} s, {cost.cpu_s:.2f} CPU s, {cost.peak_mb:,.0f} MB"


def _figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
