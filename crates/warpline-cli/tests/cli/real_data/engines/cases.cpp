// Evaluations that use each part of warpline.hpp. The variable CASE names the one to run.

#include <array>
#include <cstdlib>
#include <iostream>
#include <map>
#include <string>

#include "warpline.hpp"

using namespace warpline;

WARPLINE_WEIGHTS Score kPieces[5] = {S(80, 110), S(-32, 31), S(33, -47), S(-46, -55), S(95, 100)};
WARPLINE_WEIGHTS Number kNumbers[5] = {7, -13, 29, 41, -53};
WARPLINE_TABLE(kPair, Score) = S(15, -10);
WARPLINE_TABLE(kNumber, Number) = 37;
WARPLINE_TABLE(kGrid, std::array<std::array<Score, 3>, 2>) = {{
    {S(1, 2), S(30, 40), S(-50, 60)},
    {S(70, -80), S(90, 10), S(11, 12)},
}};
WARPLINE_TABLE(kMixed, std::array<Number, 2>[2][1]) = {{{21, 42}}, {{-63, 84}}};

constexpr Score kFixed = S(3, 4) * 2 - S(1, 20) + -S(2, 2);
static_assert(value(kFixed.mg()) == 3 && value(kFixed.eg()) == -14);

#ifndef WARPLINE_TUNE
static_assert(std::is_same_v<Number, int> && sizeof(Score) == 4);
static_assert((kPieces[0] / 3).taper(12, 24) == 31, "the playing build is constexpr");
static_assert(kPair == S(15, -10) && kPair != S(15, 10) && kPair != S(0, -10));
#endif

const Number kInitialised[2] = {kNumber, kPair.mg() * 2};

Score derived_pairs[9];
Number derived_curve[9];

void derive() {
    for (int n = 0; n < 9; ++n) {
        derived_pairs[n] = kPieces[0] * n + kPair;
        derived_curve[n] = min(kNumbers[0] * kNumber * n / 16, 100);
    }
}

// How many pieces of each kind the side to move and the other have.
struct Counts {
    explicit Counts(const std::string& fen) {
        const std::size_t end = fen.find(' ');
        const std::string letters = fen[end + 1] == 'w' ? "PNBRQpnbrq" : "pnbrqPNBRQ";
        for (const char letter : fen.substr(0, end)) {
            const std::size_t found = letters.find(letter);
            if (found != std::string::npos) ++(found < 5 ? ours : theirs)[found % 5];
        }
    }

    Score pairs() const {
        Score sum;
        for (int i = 0; i < 5; ++i) sum += kPieces[i] * ours[i] - theirs[4 - i] * kPieces[i];
        return sum;
    }

    Number a() const { return numbers(ours); }
    Number b() const { return numbers(theirs); }
    int n() const { return ours[0]; }

    static Number numbers(const int (&counts)[5]) {
        Number sum = 0;
        for (int i = 0; i < 5; ++i) sum += counts[i] * kNumbers[i];
        return sum;
    }

    int ours[5] = {}, theirs[5] = {};
};

using C = const Counts&;

const std::map<std::string, Number (*)(C)> kCases = {
    {"sums", [](C c) { return 3 - c.a() + (c.b() - c.n()) * 2 + -kNumber + (1 + kNumber); }},
    {"constant", [](C c) { return Number(c.n()); }},
    {"weight", [](C c) { return c.n() > 4 ? kNumber : 0; }},
    {"products", [](C c) { return c.a() * c.b() - kNumber * (c.a() * kNumber) * c.n(); }},
    {"quotients", [](C c) { return c.a() * 50 / 7 + c.b() * 90 / kNumber - 9000 / kNumber; }},
    {"shifts", [](C c) { return (c.a() << 3) + (c.b() >> 2); }},
    {"limits", [](C c) { return min(c.a(), c.b()) + 2 * max(c.n(), c.a()) - min(c.b(), 20); }},
    {"clamp", [](C c) { return clamp(c.a(), -5, kNumber) + clamp(c.n(), 2, 5) + abs(c.b()); }},
    {"select", [](C c) { return select(c.a() - c.b(), c.a(), 500) + select(c.n() - 4, 9, c.b()); }},
    {"sigmoid", [](C c) { return sigmoid(c.a(), 40, 900) - sigmoid(c.b(), kNumber, kNumber * 9); }},
    {"taper", [](C c) { return (c.pairs() + kFixed - kPair).taper(c.n(), 8); }},
    {"unsigned", [](C c) { return (-c.pairs() / 3u).taper(std::size_t{3}, 8u); }},
    {"tuned_phase", [](C c) { return c.pairs().taper(c.a(), kNumber); }},
    {"halves", [](C c) { return kPair.mg() * c.n() - kPieces[2].eg() + (-c.pairs()).eg(); }},
    {"pair_of_numbers", [](C c) { return (S(c.a(), 5) - S(c.n(), abs(c.b())) * 3).taper(3, 8); }},
    {"pair_products", [](C c) { return (kNumbers[0] * c.pairs() + kPair * c.a()).taper(3, 8); }},
    {"pair_quotients", [](C c) { return (c.pairs() / 3 + c.pairs() / kNumbers[0]).taper(3, 8); }},
    {"pair_select", [](C c) { return select(c.a() - c.b(), c.pairs(), kPair).taper(c.n(), 8); }},
    {"derived", [](C c) { return derived_pairs[c.n()].taper(3, 8) + derived_curve[c.theirs[0]]; }},
    {"initialised", [](C c) { return kInitialised[c.n() % 2]; }},
    {"arrays",
     [](C c) {
         const auto n = static_cast<std::size_t>(c.n());
         return kGrid[n % 2][n % 3].eg() + kMixed[n / 2 % 2][0][n % 2];
     }},
    {"assignments",
     [](C c) {
         Number x = c.a();
         x += kNumber, x -= 3, x *= kNumbers[0], x *= 2, x <<= 2, x /= 3, x >>= 1, x -= c.b();
         Score s = c.pairs();
         s += kPair, s -= kFixed, s *= 3, s /= 2;
         return x + s.mg() - s.eg();
     }},
    {"shared",
     [](C c) {
         const Score pairs = c.pairs();
         const Number a = c.a() + pairs.eg();
         return max(a + 9, 0) - min(a * 2, c.b()) + a + (pairs + kPair).mg() + (pairs * 2).eg();
     }},
    // As a tree, each of these has 2^200 leaves.
    {"doubling",
     [](C c) {
         Number linear = c.a(), bent = c.b();
         for (int i = 0; i < 200; ++i) linear = linear + linear - linear, bent = max(bent, -bent);
         return linear + bent;
     }},
    {"chain",
     [](C c) {
         Number x = c.a();
         for (int i = 0; i < 100'000; ++i) x = 1 - x;
         return x;
     }},
    {"wide",
     [](C c) {
         Number running = c.a(), total = 0;
         for (int i = 0; i < 500; ++i) total += max(running += kNumbers[i % 5], 0);
         return total;
     }},
    {"one_formula",
     [](C c) {
         Number danger = 0;
         for (int i = 0; i < c.ours[4]; ++i) danger += kNumber;
         danger = max(danger, 0);
         const Number scale = c.n() < 4 ? kNumbers[c.n()] : 128;
         return (c.pairs() + S(danger * danger / 64, 0)).taper(c.n(), 8) * scale / 128;
     }},
    {"chatter", [](C c) { return std::cout << "info string hello" << std::endl, c.a(); }},
    {"overflow", [](C c) { return (c.pairs() * 1000).mg(); }},
    {"cached",
     [](C c) {
         static const Number first = c.a();
         return first + c.b();
     }},
    {"by_zero", [](C c) { return c.a() / (c.n() - c.ours[0]); }},
};

int main() {
    const auto chosen = kCases.at(std::getenv("CASE"));
    const auto evaluate = [&](const std::string& fen) { return chosen(Counts(fen)); };
#ifdef WARPLINE_TUNE
    if (std::getenv("OTHER_WEIGHTS")) {
        for (Number& number : kNumbers) number = 3 - 2 * number;
        for (Score& pair : kPieces) pair = S(5, 9) - pair;
    }
    Tuner tuner("cases", View::Mover);
    tuner.add("kPieces", kPieces);
    tuner.add("kNumbers", kNumbers);
    if (std::getenv("ADD_TWICE")) tuner.add("kAgain", kPieces[1]);
    derive();
    if (const char* extra = std::getenv("PLAY_MORE")) {
        return tuner.serve(evaluate, [&](auto fen) { return value(evaluate(fen)) + atoi(extra); });
    }
    return tuner.serve(evaluate);
#else
    derive();
    for (std::string fen; std::getline(std::cin, fen);) std::cout << evaluate(fen) << '\n';
#endif
}
