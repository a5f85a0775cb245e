// Score types for a chess engine that Warpline can tune. C++17, with nothing to link.
//
// An evaluation is written once, with `Score` and `Number`. In the playing build these are a packed
// pair and a plain int. Under -DWARPLINE_TUNE they also record how they depend on the weights, and
// a `Tuner` prints that for `warpline tune fit --engine PROGRAM`.
// docs/tuning/engines-cpp.md is the guide.
//
// SPDX-License-Identifier: MIT OR Apache-2.0

#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

// WARPLINE_TABLE(name, type) = {...};  defines a table of weights, which the Tuner finds by itself.
// WARPLINE_GROUP(name);                puts the tables below it in its file into a group.
// WARPLINE_WEIGHTS type name = {...};  defines a table for `Tuner::add`, such as a static member.
#ifndef WARPLINE_TUNE
#define WARPLINE_TABLE(name, ...) inline constexpr ::warpline::detail::Type<__VA_ARGS__> name
#define WARPLINE_GROUP(name) static_assert(true)
#define WARPLINE_WEIGHTS inline constexpr
#else
#define WARPLINE_TABLE(name, ...)                                                                  \
    extern ::warpline::detail::Type<__VA_ARGS__> name;                                             \
    inline const bool warpline_has_##name = ::warpline::Tuner::enlist(                             \
        {#name, __FILE__, __LINE__}, name,                                                         \
        [](::warpline::Tuner& warpline_tuner) { warpline_tuner.add(#name, name); });               \
    inline ::warpline::detail::Type<__VA_ARGS__> name
#define WARPLINE_GROUP(name)                                                                       \
    static const bool WARPLINE_JOIN_(warpline_group_, __COUNTER__) =                               \
        ::warpline::Tuner::enlist({#name, __FILE__, __LINE__})
#define WARPLINE_JOIN_(a, b) WARPLINE_PASTE_(a, b)
#define WARPLINE_PASTE_(a, b) a##b
#define WARPLINE_WEIGHTS inline
#include <array>
#include <charconv>
#include <cstdlib>
#include <iostream>
#include <queue>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#endif

namespace warpline {

// ---- Integers, in both builds -------------------------------------------------------------------

constexpr int value(int x) { return x; }
constexpr int min(int a, int b) { return b < a ? b : a; }
constexpr int max(int a, int b) { return a < b ? b : a; }
constexpr int clamp(int x, int low, int high) { return min(max(x, low), high); }
constexpr int select(int condition, int a, int b) { return condition > 0 ? a : b; }
// A template, so that it yields to the C library's where both are in scope.
template <class = void> constexpr int abs(int x) { return x < 0 ? -x : x; }

/// Rises from 0 to `height`, and is halfway at x = 0.
inline int sigmoid(int x, int width, int height) {
    return static_cast<int>(std::lround(height / (1 + std::exp(-static_cast<double>(x) / width))));
}

namespace detail {
constexpr int wrap(std::int64_t x) { return static_cast<std::int32_t>(x); }
constexpr int plus(int a, int b) { return wrap(std::int64_t{a} + b); }
constexpr int minus(int a, int b) { return wrap(std::int64_t{a} - b); }
constexpr int times(int a, int b) { return wrap(std::int64_t{a} * b); }

// A pair is eg * 65536 + mg, so a negative mg borrows from the upper half.
constexpr int pack(int mg, int eg) { return plus(times(eg, 0x10000), mg); }
constexpr int mg_of(int pair) { return static_cast<std::int16_t>(pair); }
constexpr int eg_of(int pair) { return plus(pair, 0x8000) >> 16; }

// Lets an array's type stand before its name.
template <class T> using Type = T;

// `T`, but unknown until a template is used.
template <class T, class Parameter> using Later = std::conditional_t<sizeof(Parameter*) != 0, T, T>;

// An unsigned count would make the arithmetic unsigned.
template <class T> using Signed = std::conditional_t<std::is_integral_v<T>, int, T>;
}  // namespace detail

#ifndef WARPLINE_TUNE

using Number = int;
using Operand = int;

namespace detail {
using Cell = int;
}

#else

// ---- The tuning build: recording ----------------------------------------------------------------

namespace detail {
/// What a Number or a Score holds.
struct Cell {
    int value = 0;               // as the playing build has it
    std::uint32_t node = 0;      // 0 for a constant, which costs no node until it meets a weight
    std::uint32_t position = 0;  // when it was made; 0 is before the first, and lasts for all
};

template <class> inline constexpr bool kNever = false;
}  // namespace detail

/// The recording `Number`. Compilers print this name where one is used as an int.
struct use_select_min_max_or_value {
    constexpr use_select_min_max_or_value(int x = 0) : cell{x} {}
    constexpr explicit use_select_min_max_or_value(detail::Cell x) : cell(x) {}
    template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
    explicit operator T() const {
        static_assert(detail::kNever<T>, "a converted Number cannot be tuned: use warpline::select,"
                                         " min or max, or warpline::value outside the evaluation");
        return T();
    }
    detail::Cell cell;
};

using Number = use_select_min_max_or_value;

/// A Number or an int. What is recorded depends on which, and never on its value.
struct Operand {
    constexpr Operand(Number x) : cell(x.cell) {}
    constexpr Operand(int x) : cell{x}, is_int(true) {}
    template <class T, std::enable_if_t<std::is_floating_point_v<T>, int> = 0> Operand(T) {
        static_assert(detail::kNever<T>, "a Number is an integer: write x * 3 / 4 for x * 0.75");
    }
    detail::Cell cell;
    bool is_int = false;
};

namespace detail {

using Id = std::uint32_t;

enum Op : std::uint8_t {
    kWeight, kInteger, kConstant,               // leaves; a constant was a Number or a Score
    kPlus, kMinus, kMultiple, kPair, kMg, kEg,  // linear, so that they melt into sums
    kProduct, kQuotient, kMin, kMax, kAbs, kSelect, kSigmoid,  // operations of the formula
};

struct Node {
    Op op;
    int number;    // a weight's entry, another leaf's value, or a multiple's factor
    Id inputs[3];  // earlier nodes, or 0
};

inline struct Tape {
    std::vector<Node> nodes;  // empty until there is a table, and nothing is recorded before
    Id position = 0;
    std::string fen;
    bool has_tuner = false;
} tape;

[[noreturn]] inline void fail(std::string_view message) {
    std::cerr << "warpline: " << message << (tape.fen.empty() ? "" : "\n  in ") << tape.fen << '\n';
    std::exit(EXIT_FAILURE);
}

inline Cell record(int value, Op op, int number, Id a = 0, Id b = 0, Id c = 0) {
    if (tape.nodes.empty()) return {value};
    tape.nodes.push_back({op, number, {a, b, c}});
    return {value, static_cast<Id>(tape.nodes.size() - 1), tape.position};
}

inline Id node_of(Cell x) {
    if (x.position != 0 && x.position != tape.position) {
        fail("a value was kept from an earlier position. Turn off caches such as the pawn hash "
             "under WARPLINE_TUNE, and fill derived tables before serve()");
    }
    return x.node != 0 ? x.node : record(x.value, kConstant, x.value).node;
}

constexpr Cell linear(int value, Op op, Cell a, Cell b) {
    if (a.node == 0 && b.node == 0) return {value};
    const Id left = node_of(a), right = node_of(b);
    return record(value, op, 0, left, right);
}

constexpr Cell linear(int value, Op op, Cell a, int factor = 0) {
    return a.node == 0 ? Cell{value} : record(value, op, factor, node_of(a));
}

constexpr Cell plus(Cell a, Cell b) { return linear(plus(a.value, b.value), kPlus, a, b); }
constexpr Cell minus(Cell a, Cell b) { return linear(minus(a.value, b.value), kMinus, a, b); }
constexpr Number mg_of(Cell pair) { return Number(linear(mg_of(pair.value), kMg, pair)); }
constexpr Number eg_of(Cell pair) { return Number(linear(eg_of(pair.value), kEg, pair)); }
constexpr Cell pack(Operand mg, Operand eg) {
    return linear(pack(mg.cell.value, eg.cell.value), kPair, mg.cell, eg.cell);
}

/// An input of the formula. A lone weight takes the form of a sum, as a constant does.
inline Id input(Operand x) {
    if (x.is_int) return record(x.cell.value, kInteger, x.cell.value).node;
    const Id node = node_of(x.cell);
    return node != 0 && tape.nodes[node].op == kWeight ? plus(x.cell, Cell{}).node : node;
}

/// Records even if no input holds a weight, so that empty sums do not change the formula.
/// But before there is a tuner that is a constant, which may be a table's starting value.
template <class... Operands> Number operation(int value, Op op, Operands... operands) {
    if (!tape.has_tuner && ((Operand(operands).cell.node == 0) && ...)) return value;
    const Id inputs[3] = {input(operands)...};
    return Number(record(value, op, 0, inputs[0], inputs[1], inputs[2]));
}

/// A multiple of a Score, or by an int that of a Number.
constexpr Cell times(Cell x, Operand n) {
    const int product = times(x.value, n.cell.value);
    if (n.is_int) return linear(product, kMultiple, x, n.cell.value);
    const Cell mg = operation(0, kProduct, mg_of(x), n).cell;  // only the pair's value is read
    return linear(product, kPair, mg, operation(0, kProduct, eg_of(x), n).cell);
}

}  // namespace detail

constexpr int value(Operand x) { return x.cell.value; }

constexpr Number operator+(Operand a, Operand b) { return Number(detail::plus(a.cell, b.cell)); }
constexpr Number operator-(Operand a, Operand b) { return Number(detail::minus(a.cell, b.cell)); }
constexpr Number operator*(Operand a, Operand b) {
    if (b.is_int) return Number(detail::times(a.cell, b));
    if (a.is_int) return Number(detail::times(b.cell, a));
    return detail::operation(detail::times(value(a), value(b)), detail::kProduct, a, b);
}
inline Number operator/(Operand a, Operand b) {
    if (value(b) == 0) detail::fail("the evaluation divides by zero");
    return detail::operation(value(a) / value(b), detail::kQuotient, a, b);
}
inline Number operator>>(Number x, int bits) {
    return detail::operation(value(x) >> bits, detail::kQuotient, x, 1 << bits);
}
constexpr Number operator<<(Number x, int bits) { return x * (1 << bits); }
constexpr Number operator-(Number x) { return x * -1; }
constexpr Number& operator+=(Number& a, Operand b) { return a = a + b; }
constexpr Number& operator-=(Number& a, Operand b) { return a = a - b; }
constexpr Number& operator*=(Number& a, Operand b) { return a = a * b; }
constexpr Number& operator<<=(Number& x, int bits) { return x = x << bits; }
inline Number& operator/=(Number& a, Operand b) { return a = a / b; }
inline Number& operator>>=(Number& x, int bits) { return x = x >> bits; }

inline Number min(Operand a, Operand b) {
    return detail::operation(min(value(a), value(b)), detail::kMin, a, b);
}
inline Number max(Operand a, Operand b) {
    return detail::operation(max(value(a), value(b)), detail::kMax, a, b);
}
inline Number clamp(Operand x, Operand low, Operand high) { return min(max(x, low), high); }
inline Number abs(Number x) { return detail::operation(abs(value(x)), detail::kAbs, x); }
inline Number select(Operand condition, Operand a, Operand b) {
    const int chosen = select(value(condition), value(a), value(b));
    return detail::operation(chosen, detail::kSelect, condition, a, b);
}
inline Number sigmoid(Operand x, Operand width, Operand height) {
    const int rounded = sigmoid(value(x), value(width), value(height));
    return detail::operation(rounded, detail::kSigmoid, height, x, width);
}

// A branch would be recorded as the starting weights take it, and be wrong once they have moved.
#define WARPLINE_REFUSE(comparison)                                                                \
    template <class T = void> bool operator comparison(Operand, Operand) {                         \
        static_assert(detail::kNever<T>,                                                           \
                      "a comparison of Numbers cannot be tuned: use warpline::select, min or "     \
                      "max, or warpline::value outside the evaluation");                           \
        return false;                                                                              \
    }
WARPLINE_REFUSE(==) WARPLINE_REFUSE(<) WARPLINE_REFUSE(<=)
WARPLINE_REFUSE(!=) WARPLINE_REFUSE(>) WARPLINE_REFUSE(>=)
#undef WARPLINE_REFUSE

// There the playing build's int would become unsigned, and the two builds would differ.
#define WARPLINE_REFUSE(op, A, B)                                                                  \
    template <class T, std::enable_if_t<std::is_unsigned_v<T> && sizeof(T) >= 4, int> = 0>         \
    Number operator op(A, B) {                                                                     \
        static_assert(detail::kNever<T>, "cast an unsigned count to int where it meets a Number"); \
        return 0;                                                                                  \
    }
WARPLINE_REFUSE(+, Number, T) WARPLINE_REFUSE(-, Number, T) WARPLINE_REFUSE(*, Number, T)
WARPLINE_REFUSE(+, T, Number) WARPLINE_REFUSE(-, T, Number) WARPLINE_REFUSE(*, T, Number)
WARPLINE_REFUSE(/, Number, T) WARPLINE_REFUSE(/, T, Number) WARPLINE_REFUSE(/=, Number&, T)
#undef WARPLINE_REFUSE

#endif

// ---- Scores, in both builds ---------------------------------------------------------------------

/// A middlegame and an endgame value of 16 bits each, which one addition adds. It starts at zero.
struct Score {
    constexpr Score() = default;
    constexpr Score(Operand mg, Operand eg) : cell(detail::pack(mg, eg)) {}

    constexpr Number mg() const { return detail::mg_of(cell); }
    constexpr Number eg() const { return detail::eg_of(cell); }

    /// `mg()` where `phase` is `full`, `eg()` where it is 0, and a blend between them.
    template <class Phase, class Full> constexpr Number taper(Phase phase, Full full) const {
        const auto part = static_cast<detail::Signed<Phase>>(phase);
        const auto whole = static_cast<detail::Signed<Full>>(full);
        return (mg() * part + eg() * (whole - part)) / whole;
    }

    constexpr Score& operator+=(Score b) { return cell = detail::plus(cell, b.cell), *this; }
    constexpr Score& operator-=(Score b) { return cell = detail::minus(cell, b.cell), *this; }
    constexpr Score& operator*=(Operand n) { return cell = detail::times(cell, n), *this; }
    friend constexpr Score operator+(Score a, Score b) { return a += b; }
    friend constexpr Score operator-(Score a, Score b) { return a -= b; }
    friend constexpr Score operator-(Score a) { return a *= -1; }
    friend constexpr Score operator*(Score a, Operand n) { return a *= n; }
    friend constexpr Score operator*(Operand n, Score a) { return a *= n; }
    // Templates, since only the playing build can divide at compile time.
    template <class N> constexpr Score& operator/=(N n) {
        const auto divisor = static_cast<detail::Signed<N>>(n);
        return *this = {mg() / divisor, eg() / divisor};
    }
    template <class N> friend constexpr Score operator/(Score a, N n) { return a /= n; }

    detail::Cell cell{};
};

constexpr Score S(Operand mg, Operand eg) { return {mg, eg}; }

// Templates, so that the tuning build refuses them only where they are used.
template <class T = void> constexpr bool operator==(Score a, Score b) {
    return static_cast<detail::Later<Number, T>>(a.mg()) == b.mg() &&
           static_cast<detail::Later<Number, T>>(a.eg()) == b.eg();
}
template <class T = void> constexpr bool operator!=(Score a, Score b) {
    return !operator== <T>(a, b);
}

template <class Condition> constexpr Score select(Condition condition, Score a, Score b) {
    return {select(condition, a.mg(), b.mg()), select(condition, a.eg(), b.eg())};
}

#ifdef WARPLINE_TUNE

// ---- The tuning build: printing, in the format of docs/tuning/terms.md --------------------------

namespace detail {

/// Text that keeps its room, and whose appends are a few inlined instructions.
class Text {
public:
    Text& operator<<(std::string_view text) {
        size_ += text.copy(room(text.size()), text.size());
        return *this;
    }
    Text& operator<<(int number) {
        char* const start = room(11);
        size_ += static_cast<std::size_t>(std::to_chars(start, start + 11, number).ptr - start);
        return *this;
    }
    std::string_view view() const { return {bytes_.data(), size_}; }
    void clear() { size_ = 0; }

private:
    char* room(std::size_t count) {
        if (size_ + count > bytes_.size()) bytes_.resize(2 * (size_ + count));
        return &bytes_[size_];
    }
    std::string bytes_;
    std::size_t size_ = 0;
};

/// Turns the tape into a record's sums, constants and formula, visiting each node once.
///
/// `collect` walks back from the result and hands factors down, as reverse differentiation does.
/// An operation's inputs each get a definition. A linear node melts into the sum that uses it,
/// unless two sums do: then it is defined too. `define` prints the definitions, forwards.
class Printer {
public:
    Printer(Text& out, std::size_t lasting) : out_(out), lasting_(lasting) {}

    void print(Id result) {
        if (marks_.size() < tape.nodes.size()) marks_.resize(tape.nodes.size());
        formula_.clear(), sum_count_ = 0, names_ = 0;
        need(result, false);
        for (Id id = result; id >= lasting_; --id) {
            if (marks_[id].position == tape.position) collect(id);
        }
        for (; !pending_.empty(); pending_.pop()) collect(pending_.top());
        for (; !defined_.empty(); defined_.pop_back()) define(defined_.back());
        out_ << "formula " << formula_.view() << "_v" << marks_[result].name << "\n";
    }

private:
    // One that came of `+` and `-` alone is a sign, and may stand in the formula.
    struct Factor { int value; bool is_sign; };
    // A definition within a sum. Half 1 is the eg of a Score.
    struct Part { Id node; int half; Factor factor; };
    // A Score has three in a row: its pairs, and what only its mg and only its eg have.
    struct Sum { Text terms; std::vector<Part> parts; int constant; bool has_constant; };
    // What is known of a node, if `position` is the current one.
    struct Mark { Id position; bool is_pair, is_defined; Id sum; Factor factor; int name; };

    /// Gives a node a definition of its own.
    void need(Id id, bool is_pair) {
        Mark& mark = marks_[id];
        const bool is_new = mark.position != tape.position;
        if (is_new && id < lasting_) pending_.push(id);
        if (!is_new && !mark.is_defined) add_part(mark.sum, id, mark.factor);
        mark = {tape.position, is_pair, true, 0, {1, true}, 0};
    }

    void add_part(Id sum, Id id, Factor factor) {
        if (!marks_[id].is_pair) return sums_[sum].parts.push_back({id, 0, factor});
        sums_[sum + 1].parts.push_back({id, 0, factor});
        sums_[sum + 2].parts.push_back({id, 1, factor});
    }

    void add_term(Id sum, Id weight, std::string_view half, int factor) {
        if (factor == 0) return;
        Text& terms = sums_[sum].terms << " " << tape.nodes[weight].number;
        if (!half.empty()) terms << half;
        if (factor != 1) terms << ":" << factor;
    }

    /// Adds a multiple of a node to a sum.
    void add(Id sum, Id id, bool is_pair, Factor factor) {
        const Op op = tape.nodes[id].op;
        Mark& mark = marks_[id];
        if (op == kWeight) {
            add_term(sum, id, "", factor.value);
        } else if (op < kProduct && mark.position != tape.position) {
            mark = {tape.position, is_pair, false, sum, factor, 0};
            if (id < lasting_) pending_.push(id);
        } else if (op < kProduct && !mark.is_defined && mark.sum == sum) {
            mark.factor = {plus(mark.factor.value, factor.value), false};
        } else {
            need(id, is_pair), add_part(sum, id, factor);
        }
    }

    Id new_sums(Id count) {
        if (sums_.size() < sum_count_ + count) sums_.resize(sum_count_ + count);
        for (Id i = 0; i < count; ++i) {
            Sum& sum = sums_[sum_count_++];
            sum.terms.clear(), sum.parts.clear(), sum.constant = 0, sum.has_constant = false;
        }
        return sum_count_ - count;
    }

    /// Visits a node after all that use it.
    void collect(Id id) {
        const auto& [op, number, inputs] = tape.nodes[id];
        Mark& mark = marks_[id];
        if (mark.is_defined) defined_.push_back(id);
        if (mark.is_defined && op < kProduct) mark.sum = new_sums(mark.is_pair ? 3 : 1);
        const Id sum = mark.sum, a = inputs[0], b = inputs[1];
        const Factor factor = mark.factor, negated{minus(0, factor.value), factor.is_sign};
        if (op >= kProduct) {
            for (const Id x : inputs) if (x != 0 && tape.nodes[x].op != kInteger) need(x, false);
        } else if (op == kConstant) {
            sums_[sum].constant = plus(sums_[sum].constant, times(number, factor.value));
            sums_[sum].has_constant = true;
        } else if (op == kPlus || op == kMinus) {
            add(sum, a, mark.is_pair, factor);
            add(sum, b, mark.is_pair, op == kPlus ? factor : negated);
        } else if (op == kMultiple) {
            add(sum, a, mark.is_pair, {times(factor.value, number), false});
        } else if (op == kPair) {
            add(sum + 1, a, false, factor), add(sum + 2, b, false, factor);
        } else if (tape.nodes[a].op == kWeight) {
            add_term(sum, a, op == kMg ? ".mg" : ".eg", factor.value);
        } else {
            need(a, true), sums_[sum].parts.push_back({a, op == kEg, factor});
        }
    }

    /// Any int may differ between positions, so none is a literal of the formula.
    void constant(std::string_view before, int number) {
        out_ << "const _c" << names_ << " " << number << "\n";
        formula_ << before << "_c" << names_++;
    }

    /// Prints the weights, if there are any or a constant shows that there might have been, as in
    /// an accumulator that stayed 0. Gives the number in their name, or -1.
    int print_terms(const Sum& sum) {
        if (sum.terms.view().empty() && !sum.has_constant) return -1;
        out_ << "sum _s" << names_ << sum.terms.view() << "\n";
        return names_++;
    }

    /// Ends a definition. `is_begun` says whether it has something to add to.
    void define_sum(const Sum& sum, bool is_begun) {
        const int name = print_terms(sum);
        if (name >= 0) formula_ << (is_begun ? "+" : "") << "_s" << name, is_begun = true;
        if (sum.has_constant) constant("+", sum.constant);
        for (const auto& [node, half, factor] : sum.parts) {
            formula_ << (factor.is_sign && factor.value < 0 ? "-" : is_begun ? "+" : "");
            formula_ << "_v" << marks_[node].name + half, is_begun = true;
            if (!factor.is_sign) constant("*", factor.value);
        }
        formula_ << (is_begun ? "; " : "0; ");
    }

    void define_operation(const Node& node) {
        static constexpr std::string_view kAroundInputs[][4] = {
            {"", "*"}, {"", "/"}, {"min(", ",", ")"}, {"max(", ",", ")"}, {"abs(", ")"},
            {"select(", ",", ",", ")"}, {"", "*sigmoid(", ",", ")"},
        };
        const std::string_view* word = kAroundInputs[node.op - kProduct];
        for (const Id x : node.inputs) {
            if (x == 0) break;
            if (tape.nodes[x].op == kInteger) constant(*word++, tape.nodes[x].number);
            else formula_ << *word++ << "_v" << marks_[x].name;
        }
        formula_ << *word << "; ";
    }

    void define(Id id) {
        Mark& mark = marks_[id];
        mark.name = names_, names_ += mark.is_pair ? 2 : 1;
        if (!mark.is_pair) formula_ << "_v" << mark.name << "=";
        if (tape.nodes[id].op >= kProduct) return define_operation(tape.nodes[id]);
        if (!mark.is_pair) return define_sum(sums_[mark.sum], false);
        const Sum& pairs = sums_[mark.sum];
        const int name = print_terms(pairs);
        const int halves[] = {mg_of(pairs.constant), eg_of(pairs.constant)};
        for (const bool is_eg : {false, true}) {
            formula_ << "_v" << mark.name + is_eg << "=";
            if (name >= 0) formula_ << "_s" << name << (is_eg ? ".eg" : ".mg");
            if (pairs.has_constant) constant("+", halves[is_eg]);
            define_sum(sums_[mark.sum + 1 + is_eg], name >= 0);
        }
    }

    Text& out_;
    std::size_t lasting_;              // the nodes before the first position: too many to scan
    std::priority_queue<Id> pending_;  // those of them that are yet to be visited
    std::vector<Mark> marks_;          // by node
    Text formula_;
    std::vector<Id> defined_;
    std::vector<Sum> sums_;  // with those of earlier positions, for their room
    Id sum_count_ = 0;
    int names_ = 0;
};

/// A table or a group in the source.
struct Place { std::string_view name, file; int line; };

/// The entry type and the sizes of nested arrays.
template <class T> struct Shape {
    using Entry = T;
    static std::string sizes() { return ""; }
};
template <class T, std::size_t N> struct Shape<T[N]> : Shape<T> {
    static std::string sizes() { return "[" + std::to_string(N) + "]" + Shape<T>::sizes(); }
};
template <class T, std::size_t N> struct Shape<std::array<T, N>> : Shape<T[N]> {};

}  // namespace detail

/// Whom an evaluation scores for.
enum class View { White, Mover };

/// Serves an evaluation to `warpline tune`, and has every WARPLINE_TABLE tuned. A program has one,
/// on one thread. While it lives, `std::cout` goes to standard error, so that the engine's messages
/// stay out of the records.
class Tuner {
public:
    Tuner(std::string_view name, View view) {
        if (std::exchange(detail::tape.has_tuner, true))
            detail::fail("a program may have only one Tuner");
        start_tape();
        std::ios::sync_with_stdio(false);
        records_.rdbuf(std::cout.rdbuf(std::cerr.rdbuf()));
        out_ << "warpline-terms 1\nname " << name << "\n";
        out_ << (view == View::White ? "view white\n" : "view mover\n");
        for (const auto& [place, add_table] : declared().tables) {
            group(group_at(place));
            add_table(*this);
        }
        group("");
    }
    ~Tuner() { std::cout.rdbuf(records_.rdbuf()); }

    /// Puts the tables of later `add`s into a group, or with an empty name into none.
    void group(std::string_view name) {
        if (name != group_) out_ << "group" << (name.empty() ? "" : " ") << name << "\n";
        group_ = name;
    }

    /// Has a table of WARPLINE_WEIGHTS tuned. `--write` looks for `name` in the source. What was
    /// computed from the table before this call stays a constant.
    template <class Table> void add(const std::string& name, Table& table) {
        using Entry = typename detail::Shape<Table>::Entry;
        static_assert(std::is_same_v<Entry, Score> || std::is_same_v<Entry, Number>,
                      "define the table with WARPLINE_TABLE or WARPLINE_WEIGHTS and without const, "
                      "as a Score, a Number, or C arrays or std::arrays of either with all sizes");
        out_ << (std::is_same_v<Entry, Score> ? "pairs " : "numbers ");
        out_ << name << detail::Shape<Table>::sizes();
        constexpr bool is_pair = std::is_same_v<Entry, Score>;
        each_cell(table, [&](detail::Cell& cell) { add_entry(name, cell, is_pair); });
        out_ << "\n";
    }

    /// Answers each FEN on standard input with the record of `evaluate(fen)`, which gives a
    /// Number. Returns the exit status for `main`.
    template <class Evaluate> int serve(Evaluate evaluate) {
        return run(evaluate, [](const std::string&, Number recorded) { return value(recorded); });
    }

    /// The same, but the records are checked against `play(fen)`, a separate integer evaluation.
    template <class Evaluate, class Play> int serve(Evaluate evaluate, Play play) {
        return run(evaluate, [&](const std::string& fen, Number) { return value(play(fen)); });
    }

    /// For WARPLINE_TABLE. Its entries become weights at once, so that static initialisers which
    /// copy them or compute with them are recorded.
    template <class Table>
    static bool enlist(detail::Place place, Table& table, void (*add_table)(Tuner&)) {
        if (detail::tape.has_tuner) detail::fail("construct the Tuner in main");
        start_tape();
        each_cell(table, [](detail::Cell& cell) { cell = new_weight(cell.value); });
        return declared().tables.emplace_back(place, add_table), true;
    }

    /// For WARPLINE_GROUP.
    static bool enlist(detail::Place group) { return declared().groups.push_back(group), true; }

private:
    static constexpr int kUnnumbered = -1;  // the entry of a weight that is not yet in the head

    struct Declared {
        std::vector<std::pair<detail::Place, void (*)(Tuner&)>> tables;
        std::vector<detail::Place> groups;
    };

    static Declared& declared() {
        static Declared all;
        return all;
    }

    /// The nearest group above a table. Lines decide, since static initialisation has no set order.
    static std::string_view group_at(detail::Place table) {
        detail::Place nearest{"", "", 0};
        for (const detail::Place& place : declared().groups) {
            const bool is_above = place.file == table.file && place.line <= table.line;
            if (is_above && place.line > nearest.line) nearest = place;
        }
        return nearest.name;
    }

    static void start_tape() {
        if (detail::tape.nodes.empty()) detail::tape.nodes.emplace_back();  // no cell has node 0
    }

    static detail::Cell new_weight(int start) {
        return detail::record(start, detail::kWeight, kUnnumbered);
    }

    template <class Table, class Visit> static void each_cell(Table& table, Visit visit) {
        using Entry = typename detail::Shape<Table>::Entry;
        if constexpr (std::is_same_v<Table, Score> || std::is_same_v<Table, Number>) {
            visit(table.cell);
        } else if constexpr (!std::is_same_v<Table, Entry>) {  // `add` refuses other entries
            for (auto& row : table) each_cell(row, visit);
        }
    }

    void add_entry(const std::string& name, detail::Cell& cell, bool is_pair) {
        if (cell.node == 0) cell = new_weight(cell.value);
        detail::Node& node = detail::tape.nodes[cell.node];
        if (node.op != detail::kWeight || node.number != kUnnumbered)
            detail::fail(name + " is added twice, or made of weights");
        node.number = entries_++;
        if (!is_pair) out_ << " " << cell.value;
        else out_ << " " << detail::mg_of(cell.value) << " " << detail::eg_of(cell.value);
    }

    template <class Evaluate, class Eval> int run(Evaluate& evaluate, Eval eval) {
        auto& [nodes, position, fen, has_tuner] = detail::tape;
        const std::size_t lasting = nodes.size();
        detail::Printer printer(out_, lasting);
        while (records_ << out_.view() << std::flush && std::getline(std::cin >> std::ws, fen)) {
            nodes.resize(lasting), ++position, out_.clear();
            const Number result = evaluate(fen);
            out_ << "position " << fen << "\n";
            printer.print(detail::input(result));
            out_ << "eval " << eval(fen, result) << "\nend\n";
        }
        return records_ && std::cin.eof() ? EXIT_SUCCESS : EXIT_FAILURE;
    }

    std::ostream records_{nullptr};
    detail::Text out_;
    std::string group_;
    int entries_ = 0;
};

#endif

}  // namespace warpline
