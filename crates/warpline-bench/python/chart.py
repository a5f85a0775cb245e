#!/usr/bin/env python3
"""Draws the README's chart from the tables of the performance page.

chart.py docs/performance.md > docs/speed.svg
"""

import re
import sys
from html import escape
from pathlib import Path

# Each group has a heading, and the work and the baseline of each case. Every row that the page has
# for a case is drawn, so a case that was measured on two machines shows both.
GROUPS = {
    "From Python": {
        "python/solve-32768": ("Solve from NumPy, n = 32,768", "PyTorch"),
        "python/lstsq": ("Least squares, 1,048,576 × 512", "PyTorch"),
        "python/svd": ("SVD, n = 4096", "PyTorch"),
        "python/load-large": ("Load 4.3 GB into PyTorch", "the fastest other loader"),
        "python/from-pretrained": ("from_pretrained of a 7B model", "transformers alone"),
        "python/load-small": ("Load 106,702 tensors into PyTorch", "the fastest other loader"),
    },
    "On a GPU": {
        "gpu/chains16": ("100,000 small tasks in 16 chains", "bare launches"),
        "gpu/replay-chains16": ("The same, replayed", "bare launches"),
        "gpu/cg": ("Conjugate gradient of tiny tasks", "its kernels, launched by hand"),
        "gpu/lu-32768": ("Checked LU solve, n = 32,768", "cuSOLVER's factorisation alone"),
        "gpu/solve-16384": ("By Cholesky, n = 16,384", "cuSOLVER's factorisation alone"),
        "gpu/solve-32768": ("By Cholesky, n = 32,768", "cuSOLVER's factorisation alone"),
        "gpu/cholesky-tile256": ("Cholesky as 45,760 tasks", "cuSOLVER in one call"),
        "gpu/upload-small": ("Upload 106,702 tensors", "one pinned copy"),
    },
    "On the CPU": {
        "cpu/stencil16": ("A million empty tasks of a stencil", "rayon, with no dependencies"),
        "cpu/cholesky": ("Cholesky, n = 8192", "faer"),
    },
}
WIDTH, LEFT, LONGEST, ROW, BAR, HEADING = 860, 300, 280, 38, 14, 26
OURS, THEIRS = "#1f6feb", "#9aa4ae"


def measurements(page: str, case: str) -> list[tuple[str, float, float]]:
    """The machine, Warpline's milliseconds and the baseline's, for each of the case's rows."""
    time = r"([\d,.]+) ms"
    rows = re.findall(rf"^\| `{case}` \| ([^|]+) \| {time} \| {time}", page, re.MULTILINE)
    if not rows:
        raise SystemExit(f"error: the page has no row of times for {case}")
    return [
        (row[0], float(row[1].replace(",", "")), float(row[2].replace(",", ""))) for row in rows
    ]


def bar(y: int, share: float, colour: str, label: str) -> str:
    width = LONGEST * share
    return (
        f'<rect x="{LEFT}" y="{y}" width="{width:.1f}" height="{BAR}" fill="{colour}"/>'
        f'<text x="{LEFT + width + 6:.1f}" y="{y + BAR - 3}">{escape(label)}</text>'
    )


def main() -> None:
    page, y = Path(sys.argv[1]).read_text(), HEADING
    lines = [f'<text x="{LEFT}" y="20">Shorter is faster. Each pair has its own scale.</text>']
    right_aligned = f'x="{LEFT - 10}" text-anchor="end"'
    for heading, cases in GROUPS.items():
        lines.append(f'<text {right_aligned} y="{y + 18}" font-weight="bold">{heading}</text>')
        y += HEADING
        for case, (work, baseline) in cases.items():
            for machine, ours, theirs in measurements(page, case):
                longer, label = max(ours, theirs), escape(f"{work} ({machine})")
                lines.append(f'<text {right_aligned} y="{y + BAR + 4}">{label}</text>')
                lines.append(bar(y, ours / longer, OURS, f"{ours:,g} ms, Warpline"))
                lines.append(
                    bar(y + BAR + 1, theirs / longer, THEIRS, f"{theirs:,g} ms, {baseline}")
                )
                y += ROW
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}"')
    print(' font-family="sans-serif" font-size="12" fill="#1f2328">')
    print(f'<rect width="{WIDTH}" height="{y}" fill="white"/>', *lines, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
