// A small evaluation with packed scores and a trace, which Warpline tunes.
//
//     cc -std=c99 -O2 -Iinclude -DTUNE examples/engines/c/engine.c -o tuner
//     warpline tune fit games.book --engine ./tuner --write examples/engines/c/engine.c
//
// Built without TUNE, it prints the evaluation of each FEN on its standard input.

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef TUNE
#include "warpline_tune.h"
#endif

// A middlegame and an endgame value, which one addition adds.
typedef int32_t Score;

#define S(mg, eg) ((eg) * 65536 + (mg))

static int mg_of(Score score) { return (int16_t)score; }
static int eg_of(Score score) { return (score - mg_of(score)) / 65536; }

// ---- Weights ------------------------------------------------------------------------------------

// From pawn to queen.
static const Score Material[5] = {
    S(80, 110), S(320, 310), S(330, 320), S(460, 550), S(950, 1000),
};

// As White sees the board: a8 comes first.
static const Score Squares[6][64] = {
  {  // Pawn
    S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0),
    S(  0, 20), S(  6, 20), S( 12, 20), S( 18, 20), S( 18, 20), S( 12, 20), S(  6, 20), S(  0, 20),
    S(  0, 16), S(  6, 16), S( 12, 16), S( 18, 16), S( 18, 16), S( 12, 16), S(  6, 16), S(  0, 16),
    S(  0, 12), S(  6, 12), S( 12, 12), S( 18, 12), S( 18, 12), S( 12, 12), S(  6, 12), S(  0, 12),
    S(  0,  8), S(  4,  8), S(  8,  8), S( 12,  8), S( 12,  8), S(  8,  8), S(  4,  8), S(  0,  8),
    S(  0,  4), S(  2,  4), S(  4,  4), S(  6,  4), S(  6,  4), S(  4,  4), S(  2,  4), S(  0,  4),
    S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0),
    S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0), S(  0,  0),
  },
  {  // Knight
    S(-24,-18), S(-16,-12), S( -8, -6), S(  0,  0), S(  0,  0), S( -8, -6), S(-16,-12), S(-24,-18),
    S(-16,-12), S( -8, -6), S(  0,  0), S(  8,  6), S(  8,  6), S(  0,  0), S( -8, -6), S(-16,-12),
    S( -8, -6), S(  0,  0), S(  8,  6), S( 16, 12), S( 16, 12), S(  8,  6), S(  0,  0), S( -8, -6),
    S(  0,  0), S(  8,  6), S( 16, 12), S( 24, 18), S( 24, 18), S( 16, 12), S(  8,  6), S(  0,  0),
    S(  0,  0), S(  8,  6), S( 16, 12), S( 24, 18), S( 24, 18), S( 16, 12), S(  8,  6), S(  0,  0),
    S( -8, -6), S(  0,  0), S(  8,  6), S( 16, 12), S( 16, 12), S(  8,  6), S(  0,  0), S( -8, -6),
    S(-16,-12), S( -8, -6), S(  0,  0), S(  8,  6), S(  8,  6), S(  0,  0), S( -8, -6), S(-16,-12),
    S(-24,-18), S(-16,-12), S( -8, -6), S(  0,  0), S(  0,  0), S( -8, -6), S(-16,-12), S(-24,-18),
  },
  {  // Bishop
    S(-12, -9), S( -8, -6), S( -4, -3), S(  0,  0), S(  0,  0), S( -4, -3), S( -8, -6), S(-12, -9),
    S( -8, -6), S( -4, -3), S(  0,  0), S(  4,  3), S(  4,  3), S(  0,  0), S( -4, -3), S( -8, -6),
    S( -4, -3), S(  0,  0), S(  4,  3), S(  8,  6), S(  8,  6), S(  4,  3), S(  0,  0), S( -4, -3),
    S(  0,  0), S(  4,  3), S(  8,  6), S( 12,  9), S( 12,  9), S(  8,  6), S(  4,  3), S(  0,  0),
    S(  0,  0), S(  4,  3), S(  8,  6), S( 12,  9), S( 12,  9), S(  8,  6), S(  4,  3), S(  0,  0),
    S( -4, -3), S(  0,  0), S(  4,  3), S(  8,  6), S(  8,  6), S(  4,  3), S(  0,  0), S( -4, -3),
    S( -8, -6), S( -4, -3), S(  0,  0), S(  4,  3), S(  4,  3), S(  0,  0), S( -4, -3), S( -8, -6),
    S(-12, -9), S( -8, -6), S( -4, -3), S(  0,  0), S(  0,  0), S( -4, -3), S( -8, -6), S(-12, -9),
  },
  {  // Rook
    S(  0,  0), S(  3,  0), S(  6,  0), S(  9,  0), S(  9,  0), S(  6,  0), S(  3,  0), S(  0,  0),
    S( 15, 10), S( 18, 10), S( 21, 10), S( 24, 10), S( 24, 10), S( 21, 10), S( 18, 10), S( 15, 10),
    S(  0,  0), S(  3,  0), S(  6,  0), S(  9,  0), S(  9,  0), S(  6,  0), S(  3,  0), S(  0,  0),
    S(  0,  0), S(  3,  0), S(  6,  0), S(  9,  0), S(  9,  0), S(  6,  0), S(  3,  0), S(  0,  0),
    S(  0,  0), S(  3,  0), S(  6,  0), S(  9,  0), S(  9,  0), S(  6,  0), S(  3,  0), S(  0,  0),
    S(  0,  0), S(  3,  0), S(  6,  0), S(  9,  0), S(  9,  0), S(  6,  0), S(  3,  0), S(  0,  0),
    S(  0,  0), S(  3,  0), S(  6,  0), S(  9,  0), S(  9,  0), S(  6,  0), S(  3,  0), S(  0,  0),
    S(  0,  0), S(  3,  0), S(  6,  0), S(  9,  0), S(  9,  0), S(  6,  0), S(  3,  0), S(  0,  0),
  },
  {  // Queen
    S( -3,-15), S( -2,-10), S( -1, -5), S(  0,  0), S(  0,  0), S( -1, -5), S( -2,-10), S( -3,-15),
    S( -2,-10), S( -1, -5), S(  0,  0), S(  1,  5), S(  1,  5), S(  0,  0), S( -1, -5), S( -2,-10),
    S( -1, -5), S(  0,  0), S(  1,  5), S(  2, 10), S(  2, 10), S(  1,  5), S(  0,  0), S( -1, -5),
    S(  0,  0), S(  1,  5), S(  2, 10), S(  3, 15), S(  3, 15), S(  2, 10), S(  1,  5), S(  0,  0),
    S(  0,  0), S(  1,  5), S(  2, 10), S(  3, 15), S(  3, 15), S(  2, 10), S(  1,  5), S(  0,  0),
    S( -1, -5), S(  0,  0), S(  1,  5), S(  2, 10), S(  2, 10), S(  1,  5), S(  0,  0), S( -1, -5),
    S( -2,-10), S( -1, -5), S(  0,  0), S(  1,  5), S(  1,  5), S(  0,  0), S( -1, -5), S( -2,-10),
    S( -3,-15), S( -2,-10), S( -1, -5), S(  0,  0), S(  0,  0), S( -1, -5), S( -2,-10), S( -3,-15),
  },
  {  // King
    S(-60,-30), S(-60,-20), S(-60,-10), S(-60,  0), S(-60,  0), S(-60,-10), S(-60,-20), S(-60,-30),
    S(-60,-20), S(-60,-10), S(-60,  0), S(-60, 10), S(-60, 10), S(-60,  0), S(-60,-10), S(-60,-20),
    S(-60,-10), S(-60,  0), S(-60, 10), S(-60, 20), S(-60, 20), S(-60, 10), S(-60,  0), S(-60,-10),
    S(-60,  0), S(-50, 10), S(-60, 20), S(-60, 30), S(-60, 30), S(-60, 20), S(-50, 10), S(-60,  0),
    S(-40,  0), S(-30, 10), S(-50, 20), S(-60, 30), S(-60, 30), S(-50, 20), S(-30, 10), S(-40,  0),
    S(-20,-10), S(-10,  0), S(-30, 10), S(-40, 20), S(-40, 20), S(-30, 10), S(-10,  0), S(-20,-10),
    S(  0,-20), S( 10,-10), S(-10,  0), S(-20, 10), S(-20, 10), S(-10,  0), S( 10,-10), S(  0,-20),
    S( 20,-30), S( 30,-20), S( 10,-10), S(  0,  0), S(  0,  0), S( 10,-10), S( 30,-20), S( 20,-30),
  },
};

// For each move, from knight to queen.
static const Score Mobility[4] = {S(4, 4), S(5, 4), S(3, 4), S(1, 3)};

// A passed pawn, by its rank.
static const Score Passed[8] = {
    S(0, 0), S(0, 5), S(0, 10), S(5, 25), S(15, 45), S(30, 80), S(50, 120), S(0, 0),
};

static const Score Tempo = S(15, 10);

// The danger to a king: a base, and more for each move to a square beside it, from knight to queen.
static const int DangerBase = -10;
static const int Danger[4] = {25, 20, 20, 25};

// The 128ths of its endgame lead that a side keeps, by its pawns. With more it keeps all.
static const int Scale[4] = {64, 96, 112, 120};

// ---- The trace ----------------------------------------------------------------------------------

#ifdef TUNE
// How often each colour uses each weight.
static struct {
    int Material[5][2], Squares[6][64][2], Mobility[4][2], Passed[8][2], Tempo[2];
    int Danger[4][2], Scale[4][2];
} trace;
#define TRACE(weight, color, count) (trace.weight[color] += (count))
#else
#define TRACE(weight, color, count) ((void)0)
#endif

// ---- The board ----------------------------------------------------------------------------------

enum { WHITE, BLACK };
enum { PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING };

// A set of squares. Bit 0 is a8.
typedef uint64_t Bitboard;

typedef struct {
    Bitboard pieces[2][6], colors[2];
    int mover;
} Board;

static const Bitboard FileA = 0x0101010101010101, FileH = 0x8080808080808080;

static Bitboard only(int square) { return (Bitboard)1 << square; }
static Bitboard up(Bitboard set) { return set >> 8; }
static Bitboard down(Bitboard set) { return set << 8; }
static Bitboard left(Bitboard set) { return (set & ~FileA) >> 1; }
static Bitboard right(Bitboard set) { return (set & ~FileH) << 1; }
static Bitboard stay(Bitboard set) { return set; }
static Bitboard beside(Bitboard set) { return left(set) | right(set); }
static Bitboard widened(Bitboard set) { return set | beside(set); }

static int count(Bitboard set) {
    int total = 0;
    for (; set != 0; set &= set - 1) ++total;
    return total;
}

static int first(Bitboard set) { return count(~set & (set - 1)); }

static Board read_board(const char *fen) {
    const char *const letters = "PNBRQKpnbrqk";
    Board board = {{{0}}, {0}, WHITE};
    for (int square = 0; *fen != '\0' && *fen != ' '; ++fen) {
        const char *const letter = strchr(letters, *fen);
        if (*fen >= '1' && *fen <= '8') square += *fen - '0';
        if (!letter || square >= 64) continue;
        board.pieces[(letter - letters) / 6][(letter - letters) % 6] |= only(square);
        board.colors[(letter - letters) / 6] |= only(square++);
    }
    board.mover = strncmp(fen, " b", 2) == 0 ? BLACK : WHITE;
    return board;
}

// 24 at the start of a game, and 0 with only kings and pawns.
static int phase_of(const Board *board) {
    static const int shares[6] = {0, 1, 1, 2, 4, 0};
    int phase = 0;
    for (int kind = KNIGHT; kind <= QUEEN; ++kind)
        phase += shares[kind] * count(board->pieces[WHITE][kind] | board->pieces[BLACK][kind]);
    return phase < 24 ? phase : 24;
}

typedef Bitboard Step(Bitboard);

// Steps on until the edge, or until the first square that is not empty.
static Bitboard slide(Bitboard from, Bitboard empty, Step *along, Step *across) {
    Bitboard reached = 0;
    for (; from != 0; from &= empty) reached |= from = along(across(from));
    return reached;
}

// What a knight, a bishop, a rook or a queen attacks.
static Bitboard attacks(int kind, Bitboard from, Bitboard empty) {
    if (kind == KNIGHT) {
        const Bitboard one = beside(from), two = left(left(from)) | right(right(from));
        return up(up(one) | two) | down(down(one) | two);
    }
    Bitboard reached = 0;
    if (kind != ROOK) {
        reached |= slide(from, empty, up, left) | slide(from, empty, up, right);
        reached |= slide(from, empty, down, left) | slide(from, empty, down, right);
    }
    if (kind != BISHOP) {
        reached |= slide(from, empty, up, stay) | slide(from, empty, down, stay);
        reached |= slide(from, empty, stay, left) | slide(from, empty, stay, right);
    }
    return reached;
}

// The squares from which a pawn of ours would meet no enemy pawn on its file or those beside it.
static Bitboard passing(const Board *board, int us) {
    const Bitboard guards = widened(board->pieces[!us][PAWN]);
    return ~slide(guards, ~(Bitboard)0, us == WHITE ? down : up, stay);
}

// ---- The evaluation -----------------------------------------------------------------------------

static Score side(const Board *board, int us) {
    const Bitboard empty = ~(board->colors[WHITE] | board->colors[BLACK]);
    const Bitboard king = widened(board->pieces[!us][KING]);
    const Bitboard zone = king | up(king) | down(king), passed = passing(board, us);
    Score score = 0;
    int danger = DangerBase;
    for (int kind = PAWN; kind <= KING; ++kind) {
        for (Bitboard rest = board->pieces[us][kind]; rest != 0; rest &= rest - 1) {
            const int square = first(rest), relative = us == WHITE ? square : square ^ 56;
            score += Squares[kind][relative];
            TRACE(Squares[kind][relative], us, 1);
            if (kind == KING) continue;
            score += Material[kind];
            TRACE(Material[kind], us, 1);
            if (kind == PAWN) {
                if (!(passed & only(square))) continue;
                score += Passed[7 - relative / 8];
                TRACE(Passed[7 - relative / 8], us, 1);
                continue;
            }
            const Bitboard moves = attacks(kind, only(square), empty) & ~board->colors[us];
            score += Mobility[kind - KNIGHT] * count(moves);
            TRACE(Mobility[kind - KNIGHT], us, count(moves));
            danger += Danger[kind - KNIGHT] * count(moves & zone);
            TRACE(Danger[kind - KNIGHT], us, count(moves & zone));
        }
    }
    return danger > 0 ? score + S(danger * danger / 256, 0) : score;
}

static int has_few_pawns(const Board *board, int us) { return count(board->pieces[us][PAWN]) < 4; }

static int scale(const Board *board, int leader) {
    if (!has_few_pawns(board, leader)) return 128;
    TRACE(Scale[count(board->pieces[leader][PAWN])], leader, 1);
    return Scale[count(board->pieces[leader][PAWN])];
}

// In centipawns for the side to move.
static int evaluate(const Board *board) {
    const int us = board->mover, phase = phase_of(board);
    const Score score = side(board, us) - side(board, !us) + Tempo;
    TRACE(Tempo, us, 1);
    // Both are traced, since other weights may give the lead to the other side.
    const int ours = scale(board, us), theirs = scale(board, !us);
    const int eg = eg_of(score) * (eg_of(score) > 0 ? ours : theirs) / 128;
    return (mg_of(score) * phase + eg * (24 - phase)) / 24;
}

#ifdef TUNE

#define WARPLINE_MG(pair) mg_of(pair)
#define WARPLINE_EG(pair) eg_of(pair)

#define PAIRS(sum, table, rank) WARPLINE_PAIRS(sum, table, rank, trace.table, WARPLINE_COLOR_LAST)

int main(void) {
    Warpline *w = warpline_new("example", WARPLINE_MOVER, WHITE);
    WarplineSum *score = warpline_sum(w, "score");
    WarplineSum *danger = warpline_sum(w, "danger"), *kept = warpline_sum(w, "kept");

    warpline_group(w, "placement");
    PAIRS(score, Material, 1);
    PAIRS(score, Squares, 2);
    warpline_group(w, "activity");
    PAIRS(score, Mobility, 1);
    PAIRS(score, Passed, 1);
    PAIRS(score, Tempo, 0);
    warpline_group(w, "king");
    WARPLINE_UNTRACED_NUMBERS(w, DangerBase, 0);
    WARPLINE_NUMBERS(danger, Danger, 1, trace.Danger, WARPLINE_COLOR_LAST);
    warpline_group(w, NULL);
    WARPLINE_NUMBERS(kept, Scale, 1, trace.Scale, WARPLINE_COLOR_LAST);

    warpline_formula(w, "white = max(DangerBase + danger_white, 0);"
                        "black = max(DangerBase + danger_black, 0);"
                        "mg = score.mg + white * white / 256 - black * black / 256;"
                        "ours = select(turn, kept_white + all_white, kept_black + all_black);"
                        "theirs = select(turn, kept_black + all_black, kept_white + all_white);"
                        "scale = select(score.eg * turn, ours, theirs);"
                        "(mg * phase + score.eg * scale / 128 * (24 - phase)) / 24");

    for (const char *fen; (fen = warpline_next(w));) {
        const Board board = read_board(fen);
        warpline_const(w, "phase", phase_of(&board));
        warpline_const(w, "all_white", has_few_pawns(&board, WHITE) ? 0 : 128);
        warpline_const(w, "all_black", has_few_pawns(&board, BLACK) ? 0 : 128);
        warpline_record(w, evaluate(&board));
    }
    return warpline_finish(w);
}

#else

int main(void) {
    for (char fen[256]; fgets(fen, sizeof fen, stdin);) {
        const Board board = read_board(fen);
        printf("%d\n", evaluate(&board));
    }
}

#endif
