"""What went where."""

from typing import NamedTuple

# A loop over growing matrices makes a row for each.
_MOST_SHOWN = 40


class Row(NamedTuple):
    """The large calls of one function that had the same shapes and went the same way."""

    function: str
    shapes: tuple[tuple[int, ...], ...]
    #: "numpy", "scipy" or "safetensors" if they stayed. Otherwise "gpu", "cpu" or the device that was named.
    place: str
    #: Why they stayed, if they did.
    reason: str
    calls: int
    seconds: float


class Report(tuple[Row, ...]):
    """Rows that print as a table."""

    __slots__ = ()

    def __repr__(self) -> str:
        if not self:
            return "warpline: there were no large calls of numpy.linalg or scipy.linalg"
        table = [("function", "shapes", "place", "calls", "seconds", "why it stayed")]
        for function, shapes, place, reason, calls, seconds in self[:_MOST_SHOWN]:
            sizes = ", ".join("x".join(map(str, shape)) for shape in shapes)
            table.append((function, sizes, place, str(calls), f"{seconds:.3f}", reason))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        layout = "  ".join(map("{{:{}{}}}".format, "<<<>><", widths))
        lines = [layout.format(*cells).rstrip() for cells in table]
        if rest := self[_MOST_SHOWN:]:
            lines.append(f"and {len(rest)} more rows, of {sum(row.seconds for row in rest):.3f} s")
        return "\n".join(lines)


class Tally:
    """Sums calls into rows. It has no lock, which a fork could leave held."""

    def __init__(self) -> None:
        self._times: dict[Row, list[float]] = {}

    def add(self, call: Row) -> None:
        """Count one call."""
        self._times.setdefault(call._replace(seconds=0), []).append(call.seconds)

    def report(self) -> Report:
        """Return the rows so far."""
        groups = self._times.copy().items()
        rows = [row._replace(calls=len(times), seconds=sum(times)) for row, times in groups]
        return Report(sorted(rows, key=lambda row: -row.seconds))
