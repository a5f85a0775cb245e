// A small evaluation that plays with integers and is tuned by Warpline.
//
//     g++ -std=c++17 -O2 -Iinclude -DWARPLINE_TUNE examples/engines/cpp/engine.cpp -o tuner
//     warpline tune fit games.book --engine ./tuner --write examples/engines/cpp/engine.cpp
//
// Built without WARPLINE_TUNE, it prints the evaluation of each FEN on its standard input.

#include <bitset>
#include <cstdint>
#include <iostream>
#include <string>
#include <string_view>

#include "warpline.hpp"

using warpline::Number;
using warpline::S;
using warpline::Score;

// ---- Weights ------------------------------------------------------------------------------------

WARPLINE_GROUP(placement);

// From pawn to queen.
WARPLINE_TABLE(kMaterial, Score[5]) = {
    S(80, 110), S(320, 310), S(330, 320), S(460, 550), S(950, 1000),
};

// As White sees the board: a8 comes first.
WARPLINE_TABLE(kSquares, Score[6][64]) = {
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

WARPLINE_GROUP(activity);

// For each move, from knight to queen.
WARPLINE_TABLE(kMobility, Score[4]) = {S(4, 4), S(5, 4), S(3, 4), S(1, 3)};

// A passed pawn, by its rank.
WARPLINE_TABLE(kPassed, Score[8]) = {
    S(0, 0), S(0, 5), S(0, 10), S(5, 25), S(15, 45), S(30, 80), S(50, 120), S(0, 0),
};

WARPLINE_TABLE(kTempo, Score) = S(15, 10);

WARPLINE_GROUP(king);

// The danger to a king: a base, and more for each move to a square beside it, from knight to queen.
WARPLINE_TABLE(kDangerBase, Number) = -10;
WARPLINE_TABLE(kDanger, Number[4]) = {25, 20, 20, 25};

WARPLINE_GROUP();

// The 128ths of its endgame lead that a side keeps, by its pawns. With more it keeps all.
WARPLINE_TABLE(kScale, Number[4]) = {64, 96, 112, 120};

// ---- The board ----------------------------------------------------------------------------------

enum Color { White, Black };
enum Kind { Pawn, Knight, Bishop, Rook, Queen, King };

// A set of squares. Bit 0 is a8.
using Squares = std::uint64_t;

constexpr Squares kFileA = 0x0101010101010101, kFileH = kFileA << 7;

constexpr Color opponent(Color color) { return color == White ? Black : White; }
constexpr Squares only(int square) { return Squares{1} << square; }
constexpr Squares up(Squares set) { return set >> 8; }
constexpr Squares down(Squares set) { return set << 8; }
constexpr Squares left(Squares set) { return (set & ~kFileA) >> 1; }
constexpr Squares right(Squares set) { return (set & ~kFileH) << 1; }
constexpr Squares beside(Squares set) { return left(set) | right(set); }
constexpr Squares widened(Squares set) { return set | beside(set); }

int count(Squares set) { return static_cast<int>(std::bitset<64>(set).count()); }
int first(Squares set) { return count(~set & (set - 1)); }

struct Board {
    explicit Board(std::string_view fen) {
        const std::string_view placement = fen.substr(0, fen.find(' '));
        int square = 0;
        for (const char letter : placement) {
            if (letter >= '1' && letter <= '8') square += letter - '0';
            if (letter < 'A' || square >= 64) continue;
            const std::size_t found = std::string_view("PNBRQKpnbrqk").find(letter) % 12;
            pieces[found / 6][found % 6] |= only(square);
            colors[found / 6] |= only(square++);
        }
        mover = fen.substr(placement.size(), 2) == " b" ? Black : White;
    }

    // 24 at the start of a game, and 0 with only kings and pawns.
    int phase() const {
        auto all = [&](Kind kind) { return count(pieces[White][kind] | pieces[Black][kind]); };
        return warpline::min(all(Knight) + all(Bishop) + 2 * all(Rook) + 4 * all(Queen), 24);
    }

    Squares pieces[2][6] = {};
    Squares colors[2] = {};
    Color mover;
};

// Takes up to seven steps, and stops on the first square that is not empty.
template <class Step> Squares slide(Squares from, Squares empty, Step step) {
    Squares reached = 0;
    for (int i = 0; i < 7; ++i) {
        from = step(from);
        reached |= from;
        from &= empty;
    }
    return reached;
}

// What a knight, a bishop, a rook or a queen attacks.
Squares attacks(int kind, Squares from, Squares empty) {
    if (kind == Knight) {
        const Squares near = beside(from), far = left(left(from)) | right(right(from));
        return up(up(near) | far) | down(down(near) | far);
    }
    Squares reached = 0;
    if (kind != Rook) {
        reached |= slide(from, empty, [](Squares set) { return up(left(set)); });
        reached |= slide(from, empty, [](Squares set) { return up(right(set)); });
        reached |= slide(from, empty, [](Squares set) { return down(left(set)); });
        reached |= slide(from, empty, [](Squares set) { return down(right(set)); });
    }
    if (kind != Bishop) {
        reached |= slide(from, empty, up) | slide(from, empty, down);
        reached |= slide(from, empty, left) | slide(from, empty, right);
    }
    return reached;
}

// The squares from which a pawn of ours would meet no enemy pawn on its file or those beside it.
Squares passing(const Board& board, Color us) {
    const Squares guards = widened(board.pieces[opponent(us)][Pawn]);
    return ~slide(guards, ~Squares{0}, us == White ? down : up);
}

// ---- The evaluation -----------------------------------------------------------------------------

Score side(const Board& board, Color us) {
    const Squares empty = ~(board.colors[White] | board.colors[Black]);
    const Squares king = widened(board.pieces[opponent(us)][King]);
    const Squares zone = king | up(king) | down(king), passed = passing(board, us);
    Score score;
    Number danger = kDangerBase;
    for (int kind = Pawn; kind <= King; ++kind) {
        for (Squares rest = board.pieces[us][kind]; rest != 0; rest &= rest - 1) {
            const int square = first(rest), relative = us == White ? square : square ^ 56;
            score += kSquares[kind][relative];
            if (kind == King) continue;
            score += kMaterial[kind];
            if (kind == Pawn) {
                if (passed & only(square)) score += kPassed[7 - relative / 8];
                continue;
            }
            const Squares moves = attacks(kind, only(square), empty) & ~board.colors[us];
            score += kMobility[kind - Knight] * count(moves);
            danger += kDanger[kind - Knight] * count(moves & zone);
        }
    }
    danger = warpline::max(danger, 0);
    return score + S(danger * danger / 256, 0);
}

Number scale(const Board& board, Color leader) {
    const int pawns = count(board.pieces[leader][Pawn]);
    return pawns < 4 ? kScale[pawns] : 128;
}

// In centipawns for the side to move.
Number evaluate(const Board& board) {
    const Color us = board.mover, them = opponent(us);
    const Score score = side(board, us) - side(board, them) + kTempo;
    const Number kept = warpline::select(score.eg(), scale(board, us), scale(board, them));
    const Number eg = score.eg() * kept / 128;
    const int phase = board.phase();
    return (score.mg() * phase + eg * (24 - phase)) / 24;
}

#ifdef WARPLINE_TUNE

int main() {
    warpline::Tuner tuner("example", warpline::View::Mover);
    return tuner.serve([](const std::string& fen) { return evaluate(Board(fen)); });
}

#else

int main() {
    for (std::string fen; std::getline(std::cin, fen);) std::cout << evaluate(Board(fen)) << '\n';
}

#endif
