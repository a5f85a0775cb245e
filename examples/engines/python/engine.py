#!/usr/bin/env python3
"""A small evaluation that tells Warpline its terms with print statements.

    warpline tune fit games.book --engine ./engine.py

or, through a file:

    ./engine.py < games.book > games.terms
    warpline tune fit --terms games.terms

docs/tuning/terms.md describes what it prints.
"""

import sys
from dataclasses import dataclass

Pair = tuple[int, int]

# fmt: off

# From pawn to queen.
MATERIAL = [(80, 110), (320, 310), (330, 320), (460, 550), (950, 1000)]

# As White sees the board: a8 comes first.
SQUARES = [
    # Pawn
    [
        (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0),
        (  0, 20), (  6, 20), ( 12, 20), ( 18, 20), ( 18, 20), ( 12, 20), (  6, 20), (  0, 20),
        (  0, 16), (  6, 16), ( 12, 16), ( 18, 16), ( 18, 16), ( 12, 16), (  6, 16), (  0, 16),
        (  0, 12), (  6, 12), ( 12, 12), ( 18, 12), ( 18, 12), ( 12, 12), (  6, 12), (  0, 12),
        (  0,  8), (  4,  8), (  8,  8), ( 12,  8), ( 12,  8), (  8,  8), (  4,  8), (  0,  8),
        (  0,  4), (  2,  4), (  4,  4), (  6,  4), (  6,  4), (  4,  4), (  2,  4), (  0,  4),
        (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0),
        (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0), (  0,  0),
    ],
    # Knight
    [
        (-24,-18), (-16,-12), ( -8, -6), (  0,  0), (  0,  0), ( -8, -6), (-16,-12), (-24,-18),
        (-16,-12), ( -8, -6), (  0,  0), (  8,  6), (  8,  6), (  0,  0), ( -8, -6), (-16,-12),
        ( -8, -6), (  0,  0), (  8,  6), ( 16, 12), ( 16, 12), (  8,  6), (  0,  0), ( -8, -6),
        (  0,  0), (  8,  6), ( 16, 12), ( 24, 18), ( 24, 18), ( 16, 12), (  8,  6), (  0,  0),
        (  0,  0), (  8,  6), ( 16, 12), ( 24, 18), ( 24, 18), ( 16, 12), (  8,  6), (  0,  0),
        ( -8, -6), (  0,  0), (  8,  6), ( 16, 12), ( 16, 12), (  8,  6), (  0,  0), ( -8, -6),
        (-16,-12), ( -8, -6), (  0,  0), (  8,  6), (  8,  6), (  0,  0), ( -8, -6), (-16,-12),
        (-24,-18), (-16,-12), ( -8, -6), (  0,  0), (  0,  0), ( -8, -6), (-16,-12), (-24,-18),
    ],
    # Bishop
    [
        (-12, -9), ( -8, -6), ( -4, -3), (  0,  0), (  0,  0), ( -4, -3), ( -8, -6), (-12, -9),
        ( -8, -6), ( -4, -3), (  0,  0), (  4,  3), (  4,  3), (  0,  0), ( -4, -3), ( -8, -6),
        ( -4, -3), (  0,  0), (  4,  3), (  8,  6), (  8,  6), (  4,  3), (  0,  0), ( -4, -3),
        (  0,  0), (  4,  3), (  8,  6), ( 12,  9), ( 12,  9), (  8,  6), (  4,  3), (  0,  0),
        (  0,  0), (  4,  3), (  8,  6), ( 12,  9), ( 12,  9), (  8,  6), (  4,  3), (  0,  0),
        ( -4, -3), (  0,  0), (  4,  3), (  8,  6), (  8,  6), (  4,  3), (  0,  0), ( -4, -3),
        ( -8, -6), ( -4, -3), (  0,  0), (  4,  3), (  4,  3), (  0,  0), ( -4, -3), ( -8, -6),
        (-12, -9), ( -8, -6), ( -4, -3), (  0,  0), (  0,  0), ( -4, -3), ( -8, -6), (-12, -9),
    ],
    # Rook
    [
        (  0,  0), (  3,  0), (  6,  0), (  9,  0), (  9,  0), (  6,  0), (  3,  0), (  0,  0),
        ( 15, 10), ( 18, 10), ( 21, 10), ( 24, 10), ( 24, 10), ( 21, 10), ( 18, 10), ( 15, 10),
        (  0,  0), (  3,  0), (  6,  0), (  9,  0), (  9,  0), (  6,  0), (  3,  0), (  0,  0),
        (  0,  0), (  3,  0), (  6,  0), (  9,  0), (  9,  0), (  6,  0), (  3,  0), (  0,  0),
        (  0,  0), (  3,  0), (  6,  0), (  9,  0), (  9,  0), (  6,  0), (  3,  0), (  0,  0),
        (  0,  0), (  3,  0), (  6,  0), (  9,  0), (  9,  0), (  6,  0), (  3,  0), (  0,  0),
        (  0,  0), (  3,  0), (  6,  0), (  9,  0), (  9,  0), (  6,  0), (  3,  0), (  0,  0),
        (  0,  0), (  3,  0), (  6,  0), (  9,  0), (  9,  0), (  6,  0), (  3,  0), (  0,  0),
    ],
    # Queen
    [
        ( -3,-15), ( -2,-10), ( -1, -5), (  0,  0), (  0,  0), ( -1, -5), ( -2,-10), ( -3,-15),
        ( -2,-10), ( -1, -5), (  0,  0), (  1,  5), (  1,  5), (  0,  0), ( -1, -5), ( -2,-10),
        ( -1, -5), (  0,  0), (  1,  5), (  2, 10), (  2, 10), (  1,  5), (  0,  0), ( -1, -5),
        (  0,  0), (  1,  5), (  2, 10), (  3, 15), (  3, 15), (  2, 10), (  1,  5), (  0,  0),
        (  0,  0), (  1,  5), (  2, 10), (  3, 15), (  3, 15), (  2, 10), (  1,  5), (  0,  0),
        ( -1, -5), (  0,  0), (  1,  5), (  2, 10), (  2, 10), (  1,  5), (  0,  0), ( -1, -5),
        ( -2,-10), ( -1, -5), (  0,  0), (  1,  5), (  1,  5), (  0,  0), ( -1, -5), ( -2,-10),
        ( -3,-15), ( -2,-10), ( -1, -5), (  0,  0), (  0,  0), ( -1, -5), ( -2,-10), ( -3,-15),
    ],
    # King
    [
        (-60,-30), (-60,-20), (-60,-10), (-60,  0), (-60,  0), (-60,-10), (-60,-20), (-60,-30),
        (-60,-20), (-60,-10), (-60,  0), (-60, 10), (-60, 10), (-60,  0), (-60,-10), (-60,-20),
        (-60,-10), (-60,  0), (-60, 10), (-60, 20), (-60, 20), (-60, 10), (-60,  0), (-60,-10),
        (-60,  0), (-50, 10), (-60, 20), (-60, 30), (-60, 30), (-60, 20), (-50, 10), (-60,  0),
        (-40,  0), (-30, 10), (-50, 20), (-60, 30), (-60, 30), (-50, 20), (-30, 10), (-40,  0),
        (-20,-10), (-10,  0), (-30, 10), (-40, 20), (-40, 20), (-30, 10), (-10,  0), (-20,-10),
        (  0,-20), ( 10,-10), (-10,  0), (-20, 10), (-20, 10), (-10,  0), ( 10,-10), (  0,-20),
        ( 20,-30), ( 30,-20), ( 10,-10), (  0,  0), (  0,  0), ( 10,-10), ( 30,-20), ( 20,-30),
    ],
]

# For each move, from knight to queen.
MOBILITY = [(4, 4), (5, 4), (3, 4), (1, 3)]

# A passed pawn, by its rank.
PASSED = [(0, 0), (0, 5), (0, 10), (5, 25), (15, 45), (30, 80), (50, 120), (0, 0)]

TEMPO = (15, 10)

# The danger to a king: a base, and more for each move to a square beside it, from
# knight to queen.
DANGER_BASE = -10
DANGER = [25, 20, 20, 25]

# The 128ths of its endgame lead that a side keeps, by its pawns. With more it keeps all.
SCALE = [64, 96, 112, 120]

# fmt: on

# The board. Square 0 is a8.

WHITE, BLACK = range(2)
PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING = range(6)
PHASES = [0, 1, 1, 2, 4, 0]

JUMPS = [(-2, -1), (-2, 1), (-1, -2), (-1, 2), (1, -2), (1, 2), (2, -1), (2, 1)]
DIAGONALS = [(-1, -1), (-1, 1), (1, -1), (1, 1)]
LINES = [(-1, 0), (0, -1), (0, 1), (1, 0)]


def rays(square: int, steps: list[Pair], reach: int) -> list[list[int]]:
    """The squares in each direction, the nearest first."""
    row, file = divmod(square, 8)
    return [
        [
            square + n * (8 * down + right)
            for n in range(1, reach + 1)
            if 0 <= row + n * down < 8 and 0 <= file + n * right < 8
        ]
        for down, right in steps
    ]


def files_around(square: int, rows: range) -> set[int]:
    """The squares of these rows on a square's file and those beside it."""
    return {s for s in range(64) if s // 8 in rows and abs(s % 8 - square % 8) <= 1}


RAYS = {
    KNIGHT: [rays(s, JUMPS, 1) for s in range(64)],
    BISHOP: [rays(s, DIAGONALS, 7) for s in range(64)],
    ROOK: [rays(s, LINES, 7) for s in range(64)],
    QUEEN: [rays(s, DIAGONALS + LINES, 7) for s in range(64)],
}
AROUND = [files_around(s, range(s // 8 - 1, s // 8 + 2)) for s in range(64)]
AHEAD = {
    WHITE: [files_around(s, range(s // 8)) for s in range(64)],
    BLACK: [files_around(s, range(s // 8 + 1, 8)) for s in range(64)],
}


class Board:
    """Each colour's pieces by their squares, and whose move it is."""

    def __init__(self, fen: str) -> None:
        placement, mover = fen.split()[:2]
        self.mover = BLACK if mover == "b" else WHITE
        self.pieces: list[dict[int, int]] = [{}, {}]
        self.pawns: list[set[int]] = [set(), set()]
        self.kings = [0, 0]
        self.phase = 0
        square = 0
        for letter in placement.replace("/", ""):
            if letter.isdigit():
                square += int(letter)
                continue
            color, kind = divmod("PNBRQKpnbrqk".index(letter), 6)
            self.pieces[color][square] = kind
            if kind == PAWN:
                self.pawns[color].add(square)
            elif kind == KING:
                self.kings[color] = square
            self.phase = min(self.phase + PHASES[kind], 24)
            square += 1

    def moves(self, color: int, square: int) -> list[int]:
        """Where a knight, a bishop, a rook or a queen can go."""
        ours, theirs = self.pieces[color], self.pieces[1 - color]
        found = []
        for ray in RAYS[ours[square]][square]:
            for to in ray:
                if to in ours:
                    break
                found.append(to)
                if to in theirs:
                    break
        return found


# The evaluation.


@dataclass
class Side:
    """What one colour has that the evaluation counts."""

    placed: list[Pair]  # each piece's kind, and its square as White would have it
    passed: list[int]  # ranks
    moves: list[int]  # from knight to queen
    attacks: list[int]
    pawns: int


def survey(board: Board, us: int) -> Side:
    side = Side([], [], [0] * 4, [0] * 4, len(board.pawns[us]))
    for square, kind in board.pieces[us].items():
        relative = square if us == WHITE else square ^ 56
        side.placed.append((kind, relative))
        if kind == PAWN:
            if AHEAD[us][square].isdisjoint(board.pawns[1 - us]):
                side.passed.append(7 - relative // 8)
        elif kind != KING:
            moves = board.moves(us, square)
            zone = AROUND[board.kings[1 - us]]
            side.moves[kind - KNIGHT] += len(moves)
            side.attacks[kind - KNIGHT] += len(zone.intersection(moves))
    return side


def divide(a: int, b: int) -> int:
    """Rounds towards zero, so that both colours lose the same."""
    return a // b if a >= 0 else -(-a // b)


def side_score(side: Side) -> Pair:
    pairs = [SQUARES[kind][square] for kind, square in side.placed]
    pairs += [MATERIAL[kind] for kind, _ in side.placed if kind != KING]
    pairs += [PASSED[rank] for rank in side.passed]
    pairs += [(mg * n, eg * n) for (mg, eg), n in zip(MOBILITY, side.moves)]
    danger = max(DANGER_BASE + sum(w * n for w, n in zip(DANGER, side.attacks)), 0)
    mg, eg = map(sum, zip(*pairs))
    return mg + danger * danger // 256, eg


def evaluate(us: Side, them: Side, phase: int) -> int:
    """What the engine plays with: centipawns for the side to move."""
    (our_mg, our_eg), (their_mg, their_eg) = side_score(us), side_score(them)
    mg, eg = our_mg - their_mg + TEMPO[0], our_eg - their_eg + TEMPO[1]
    pawns = us.pawns if eg > 0 else them.pawns
    eg = divide(eg * (SCALE[pawns] if pawns < 4 else 128), 128)
    return divide(mg * phase + eg * (24 - phase), 24)


# The same evaluation, for Warpline. `tune check` compares the two.

FORMULA = (
    "ours = max(our_danger, 0); theirs = max(their_danger, 0);"
    " mg = score.mg + ours * ours / 256 - theirs * theirs / 256;"
    " kept = select(score.eg, our_scale + our_full, their_scale + their_full);"
    " eg = score.eg * kept / 128;"
    " (mg * phase + eg * (24 - phase)) / 24"
)

HEAD = f"""\
warpline-terms 1
name example
view mover
group placement
pairs MATERIAL[5] {MATERIAL}
pairs SQUARES[6][64] {SQUARES}
group activity
pairs MOBILITY[4] {MOBILITY}
pairs PASSED[8] {PASSED}
pairs TEMPO {TEMPO}
group king
numbers DANGER_BASE {DANGER_BASE}
numbers DANGER[4] {DANGER}
group
numbers SCALE[4] {SCALE}
formula {FORMULA}"""


def side_lines(side: Side, whose: str, sign: int) -> list[str]:
    score = [f"SQUARES[{kind}][{square}]:{sign}" for kind, square in side.placed]
    score += [f"MATERIAL[{kind}]:{sign}" for kind, _ in side.placed if kind != KING]
    score += [f"PASSED[{rank}]:{sign}" for rank in side.passed]
    score += [f"MOBILITY[{i}]:{sign * n}" for i, n in enumerate(side.moves) if n]
    danger = [f"DANGER[{i}]:{n}" for i, n in enumerate(side.attacks) if n]
    has_few = side.pawns < 4
    return [
        " ".join(["sum score", *score]),
        " ".join([f"sum {whose}_danger DANGER_BASE", *danger]),
        f"sum {whose}_scale SCALE[{side.pawns}]" if has_few else f"sum {whose}_scale",
        f"const {whose}_full {0 if has_few else 128}",
    ]


def record(fen: str) -> str:
    board = Board(fen)
    us, them = survey(board, board.mover), survey(board, 1 - board.mover)
    lines = [
        f"position {fen}",
        f"const phase {board.phase}",
        "sum score TEMPO",
        *side_lines(us, "our", 1),
        *side_lines(them, "their", -1),
        f"eval {evaluate(us, them, board.phase)}",
        "end",
    ]
    return "\n".join(lines)


def main() -> None:
    print(HEAD, flush=True)
    for line in sys.stdin:
        if fen := line.strip():
            print(record(fen), flush=True)


if __name__ == "__main__":
    main()
