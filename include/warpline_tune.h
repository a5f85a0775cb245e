/* Serves a chess engine's evaluation trace to `warpline tune`. C99, with nothing to link.
 *
 * The engine keeps its tables of weights and its trace, which counts how often each side uses each
 * weight. This header pairs them up, and prints the terms format of docs/tuning/terms.md for
 * `warpline tune fit --engine PROGRAM`. docs/tuning/engines-c.md is the guide.
 *
 * Misuse ends the program with a message on standard error. Names that end in `_` are private.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */

#ifndef WARPLINE_TUNE_H
#define WARPLINE_TUNE_H

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- The interface --------------------------------------------------------------------------- */

typedef struct Warpline Warpline;
typedef struct WarplineSum WarplineSum;

/* Whom the engine's own evaluation scores for. Sums and formulas are always for White. */
typedef enum { WARPLINE_WHITE, WARPLINE_MOVER } WarplineView;

/* How the counts of a table `W[a][b]` are laid out. */
typedef enum {
    WARPLINE_COLOR_LAST,  /* counts[a][b][2] */
    WARPLINE_COLOR_FIRST, /* counts[2][a][b] */
    WARPLINE_NET,         /* counts[a][b], White's minus Black's */
    WARPLINE_WHITE_ONLY,  /* counts[a][b], of one side */
    WARPLINE_BLACK_ONLY
} WarplineLayout;

/* `white` is White's index in the trace, 0 or 1. */
static inline Warpline *warpline_new(const char *name, WarplineView view, int white);

/* A sum of weights. In a formula `NAME` is White's minus Black's, and `NAME_white` and
 * `NAME_black` are the two sides' own. */
static inline WarplineSum *warpline_sum(Warpline *w, const char *name);

/* Has a table tuned, and adds it to `sum` as often as `counts` says. `rank` is the number of the
 * table's dimensions, as a digit from 0 to 4. Pairs are read with the macros WARPLINE_MG(pair) and
 * WARPLINE_EG(pair), which the engine defines. */
#define WARPLINE_PAIRS(sum, table, rank, counts, layout)                                           \
    WARPLINE_TRACED_(sum, #table, table, rank, 1, counts, layout, layout##_ROW_(counts))
#define WARPLINE_NUMBERS(sum, table, rank, counts, layout)                                         \
    WARPLINE_TRACED_(sum, #table, table, rank, 0, counts, layout, layout##_ROW_(counts))

/* Has a table tuned that has no counts: for `warpline_term`, or for the formula to name. */
#define WARPLINE_UNTRACED_PAIRS(w, table, rank) WARPLINE_TABLE_(w, #table, table, rank, 1)
#define WARPLINE_UNTRACED_NUMBERS(w, table, rank) WARPLINE_TABLE_(w, #table, table, rank, 0)

/* Puts the tables that follow into a group, or with NULL into none. */
static inline void warpline_group(Warpline *w, const char *name);

/* Sets the formula: before the first position for all of them, and later for the current one.
 * It may name `turn`, which is 1 with White to move and else -1. */
static inline void warpline_formula(Warpline *w, const char *formula);

/* Zeroes the tables' counts, and gives the next FEN or NULL. It lasts until the next call. */
static inline const char *warpline_next(Warpline *w);

/* Gives the current position a number that is not tuned. */
static inline void warpline_const(Warpline *w, const char *name, double value);

/* Adds a weight, given by its address, to a sum of the current position. */
static inline void warpline_term(WarplineSum *sum, const void *weight, double coefficient);

/* Reads the counts and prints the position's record. `eval` is the engine's own evaluation. */
static inline void warpline_record(Warpline *w, double eval);

/* Frees `w` and its sums, and gives the exit status for `main`. */
static inline int warpline_finish(Warpline *w);

/* ---- Reading arrays of any type -------------------------------------------------------------- */

#define WARPLINE_COLOR_LAST_ROW_(counts) (counts)[0]
#define WARPLINE_COLOR_FIRST_ROW_(counts) (counts)[0]
#define WARPLINE_NET_ROW_(counts) (counts)
#define WARPLINE_WHITE_ONLY_ROW_(counts) (counts)
#define WARPLINE_BLACK_ONLY_ROW_(counts) (counts)

/* The bytes of an array, of its first row, and so on down to an entry. */
#define WARPLINE_SIZES_0_(a) sizeof(a)
#define WARPLINE_SIZES_1_(a) sizeof(a), WARPLINE_SIZES_0_((a)[0])
#define WARPLINE_SIZES_2_(a) sizeof(a), WARPLINE_SIZES_1_((a)[0])
#define WARPLINE_SIZES_3_(a) sizeof(a), WARPLINE_SIZES_2_((a)[0])
#define WARPLINE_SIZES_4_(a) sizeof(a), WARPLINE_SIZES_3_((a)[0])

/* The entry that lies `at` bytes into an array. */
#define WARPLINE_ROW_(a, at) (a)[(at) % sizeof(a) / (sizeof((a)[0]))]
#define WARPLINE_AT_0_(a, at) (a)
#define WARPLINE_AT_1_(a, at) WARPLINE_ROW_(a, at)
#define WARPLINE_AT_2_(a, at) WARPLINE_AT_1_(WARPLINE_ROW_(a, at), at)
#define WARPLINE_AT_3_(a, at) WARPLINE_AT_2_(WARPLINE_ROW_(a, at), at)
#define WARPLINE_AT_4_(a, at) WARPLINE_AT_3_(WARPLINE_ROW_(a, at), at)

#define WARPLINE_VALUES_0_(w, x) warpline_value_(w, (double)(x))
#define WARPLINE_VALUES_1_(w, x)                                                                   \
    (warpline_value_(w, (double)(WARPLINE_MG(x))), warpline_value_(w, (double)(WARPLINE_EG(x))))

#define WARPLINE_TABLE_(w, name, table, rank, is_pairs)                                            \
    do {                                                                                           \
        Warpline *const w_ = (w);                                                                  \
        const size_t sizes_[] = {WARPLINE_SIZES_##rank##_(table)};                                 \
        const WarplineArray_ array_ = {name, &(table), &WARPLINE_AT_##rank##_(table, 0), rank,     \
                                       sizes_};                                                    \
        if (!warpline_table_(w_, array_, is_pairs)) break;                                         \
        for (size_t at_ = 0; at_ < sizes_[0]; at_ += sizes_[rank])                                 \
            WARPLINE_VALUES_##is_pairs##_(w_, WARPLINE_AT_##rank##_(table, at_));                  \
        warpline_put_(&w_->out, "\n");                                                             \
    } while (0)

/* C99 cannot ask for a type, so the first count is written to, and shows how it behaves. */
#define WARPLINE_TRACED_(sum, name, table, rank, is_pairs, counts, layout, row)                    \
    do {                                                                                           \
        WarplineSum *const sum_ = (sum);                                                           \
        const size_t all_[] = {sizeof(counts), WARPLINE_SIZES_##rank##_(row)};                     \
        const int colors_ = layout < WARPLINE_NET;                                                 \
        const WarplineArray_ counts_ = {#counts, &(counts), &WARPLINE_AT_##rank##_(row, 0),        \
                                        rank + colors_, all_ + !colors_};                          \
        const int is_real_ = (WARPLINE_AT_##rank##_(row, 0) = 1) / 2 > 0;                          \
        const int is_signed_ = (WARPLINE_AT_##rank##_(row, 0) -= 2) < 1;                           \
        WARPLINE_TABLE_(sum_->w, name, table, rank, is_pairs);                                     \
        warpline_trace_(sum_, &(table), &(counts), counts_, layout, is_real_, is_signed_);         \
    } while (0)

/* ---- State ----------------------------------------------------------------------------------- */

enum { WARPLINE_NAME_ = 128 }; /* the room for a name, or for a shape as text */

typedef struct { char *bytes; size_t size, room; } WarplineText_;

typedef struct {
    const char *name; /* as the source spells it */
    const void *start, *first_entry;
    int rank;
    const size_t *sizes;
} WarplineArray_;

typedef struct {
    const char *name;
    const void *start;
    size_t first, entries, entry_size; /* `first` counts the entries of earlier tables */
    char shape[WARPLINE_NAME_];
} WarplineTable_;

typedef struct {
    unsigned char *counts;
    size_t first, entries, bytes, count_size;
    WarplineLayout layout;
    int is_real, is_signed;
} WarplineTrace_;

typedef struct { char name[WARPLINE_NAME_]; double value; } WarplineConst_;

/* What a formula can name of a sum. */
enum { WARPLINE_LEAD_, WARPLINE_OF_WHITE_, WARPLINE_OF_BLACK_, WARPLINE_PARTS_ };

struct WarplineSum {
    Warpline *w;
    WarplineSum *next;
    char names[WARPLINE_PARTS_][WARPLINE_NAME_ + 8];
    int is_named[WARPLINE_PARTS_]; /* by the head's formula */
    WarplineTrace_ *traces;
    size_t trace_count;
    WarplineText_ terms; /* those of `warpline_term` */
};

typedef enum { WARPLINE_IN_HEAD_, WARPLINE_IN_RECORD_, WARPLINE_BETWEEN_ } WarplineStage_;

struct Warpline {
    WarplineView view;
    int white, turn, names_turn;
    WarplineStage_ stage;
    WarplineTable_ *tables;
    size_t table_count, entries;
    WarplineSum *sums;
    char fen[1024];
    WarplineText_ out, formula, own_formula;
    WarplineConst_ *consts;
    size_t const_count, const_room;
};

/* ---- Errors and text ------------------------------------------------------------------------- */

static inline void warpline_fail_(const Warpline *w, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("warpline: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (w && w->stage == WARPLINE_IN_RECORD_) fprintf(stderr, "\n  in %s", w->fen);
    fputs("\n", stderr);
    exit(EXIT_FAILURE);
}

static inline void warpline_expect_(const Warpline *w, WarplineStage_ stage, const char *what) {
    if (w->stage == stage) return;
    warpline_fail_(w, "%s must come %s", what,
                   stage == WARPLINE_IN_HEAD_ ? "before the first warpline_next"
                                              : "between warpline_next and warpline_record");
}

static inline void *warpline_resize_(void *memory, size_t bytes) {
    memory = realloc(memory, bytes);
    if (!memory) warpline_fail_(NULL, "out of memory");
    return memory;
}

static inline char *warpline_room_(WarplineText_ *text, size_t count) {
    if (text->size + count >= text->room) {
        text->room = 2 * (text->size + count) + 1;
        text->bytes = (char *)warpline_resize_(text->bytes, text->room);
    }
    return text->bytes + text->size;
}

/* Leaves a NUL after the text. */
static inline void warpline_append_(WarplineText_ *text, const char *bytes, size_t count) {
    char *const end = warpline_room_(text, count);
    if (count) memcpy(end, bytes, count);
    end[count] = '\0';
    text->size += count;
}

static inline void warpline_put_(WarplineText_ *text, const char *words) {
    warpline_append_(text, words, strlen(words));
}

/* Nearly all numbers are whole, and `sprintf` would take most of the program's time on them. */
static inline void warpline_number_(WarplineText_ *text, char before, double number) {
    char *const start = warpline_room_(text, 40), *end = start;
    *end++ = before;
    if (number > -1e9 && number < 1e9 && number == (double)(int32_t)number) {
        uint32_t rest = (uint32_t)(number < 0 ? -number : number);
        if (number < 0) *end++ = '-';
        for (uint32_t digits = rest; digits > 9; digits /= 10) ++end;
        for (char *digit = end++; *digit = (char)('0' + rest % 10), rest /= 10;) --digit;
    } else {
        end += snprintf(end, 32, "%.9g", number);
        for (char *at = start; at < end; ++at) if (*at == ',') *at = '.'; /* in some locales */
    }
    text->size += (size_t)(end - start);
}

static inline int warpline_in_name_(char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static inline void warpline_check_name_(const Warpline *w, const char *name) {
    size_t length = 0;
    while (warpline_in_name_(name[length])) ++length;
    if (length && length < WARPLINE_NAME_ && !name[length] && name[0] > '9') return;
    warpline_fail_(w, "`%s` is not a name: up to %d letters, digits and _, with no digit first",
                   name, WARPLINE_NAME_ - 1);
}

/* Whether a formula has a name as a whole word, other than as the half in `score.mg`. */
static inline int warpline_names_(const char *formula, const char *name) {
    for (const char *at = formula; (at = strstr(at, name)) != NULL; ++at) {
        const int begins = at == formula || (!warpline_in_name_(at[-1]) && at[-1] != '.');
        if (begins && !warpline_in_name_(at[strlen(name)])) return 1;
    }
    return 0;
}

/* ---- The head -------------------------------------------------------------------------------- */

static inline Warpline *warpline_new(const char *name, WarplineView view, int white) {
    Warpline *const w = (Warpline *)memset(warpline_resize_(NULL, sizeof *w), 0, sizeof *w);
    if (white != 0 && white != 1) warpline_fail_(w, "White's index is 0 or 1, and not %d", white);
    if (strpbrk(name, "#\r\n")) warpline_fail_(w, "the engine's name has a # or a line break");
    w->view = view, w->white = white;
    warpline_put_(&w->out, "warpline-terms 1\nname ");
    warpline_put_(&w->out, name);
    warpline_put_(&w->out, view == WARPLINE_MOVER ? "\nview mover\n" : "\nview white\n");
    return w;
}

static inline WarplineSum *warpline_sum(Warpline *w, const char *name) {
    static const char *const endings[WARPLINE_PARTS_] = {"", "_white", "_black"};
    WarplineSum **last = &w->sums, *sum;
    warpline_expect_(w, WARPLINE_IN_HEAD_, "warpline_sum");
    warpline_check_name_(w, name);
    for (; *last; last = &(*last)->next) {
        if (!strcmp((*last)->names[0], name)) warpline_fail_(w, "two sums are named `%s`", name);
    }
    *last = sum = (WarplineSum *)memset(warpline_resize_(NULL, sizeof *sum), 0, sizeof *sum);
    sum->w = w;
    for (int part = 0; part < WARPLINE_PARTS_; ++part)
        strcat(strcpy(sum->names[part], name), endings[part]);
    return sum;
}

static inline void warpline_group(Warpline *w, const char *name) {
    warpline_expect_(w, WARPLINE_IN_HEAD_, "warpline_group");
    if (name) warpline_check_name_(w, name);
    warpline_put_(&w->out, name ? "group " : "group"), warpline_put_(&w->out, name ? name : "");
    warpline_put_(&w->out, "\n");
}

/* Writes an array's dimensions, such as `[6][64]`. */
static inline void warpline_shape_(const Warpline *w, WarplineArray_ array, char *shape) {
    if (array.start != array.first_entry)
        warpline_fail_(w, "`%s` is or holds a pointer, whose length is unknown", array.name);
    *shape = '\0';
    for (int i = 0; i < array.rank; ++i)
        shape += sprintf(shape, "[%lu]", (unsigned long)(array.sizes[i] / array.sizes[i + 1]));
}

/* The table that holds an address, if any. */
static inline WarplineTable_ *warpline_find_(const Warpline *w, const void *weight) {
    for (size_t i = 0; i < w->table_count; ++i) {
        const uintptr_t at = (uintptr_t)weight - (uintptr_t)w->tables[i].start;
        if (at < w->tables[i].entries * w->tables[i].entry_size) return &w->tables[i];
    }
    return NULL;
}

/* Begins a table's line and gives 1, or gives 0 if the table already has one. */
static inline int warpline_table_(Warpline *w, WarplineArray_ array, int is_pairs) {
    const WarplineTable_ *const known = warpline_find_(w, array.start);
    WarplineTable_ table;
    warpline_expect_(w, WARPLINE_IN_HEAD_, "a table");
    table.name = array.name; /* of `params.tempo` or `params->tempo`, the member's */
    for (const char *at = array.name; *at; ++at) if (*at == '.' || *at == '>') table.name = at + 1;
    warpline_check_name_(w, table.name);
    warpline_shape_(w, array, table.shape);
    if (known && strcmp(known->name, table.name))
        warpline_fail_(w, "`%s` and `%s` are the same memory", known->name, table.name);
    if (known) return 0;
    table.start = array.start, table.first = w->entries;
    table.entry_size = array.sizes[array.rank], table.entries = array.sizes[0] / table.entry_size;
    w->entries += table.entries;
    w->tables = (WarplineTable_ *)warpline_resize_(w->tables, ++w->table_count * sizeof table);
    w->tables[w->table_count - 1] = table;
    warpline_put_(&w->out, is_pairs ? "pairs " : "numbers ");
    warpline_put_(&w->out, table.name), warpline_put_(&w->out, table.shape);
    return 1;
}

static inline void warpline_value_(Warpline *w, double value) {
    warpline_number_(&w->out, ' ', value);
}

static inline void warpline_trace_(WarplineSum *sum, const void *weights, void *counts,
                                   WarplineArray_ array, WarplineLayout layout, int is_real,
                                   int is_signed) {
    const WarplineTable_ *const table = warpline_find_(sum->w, weights);
    const size_t size = array.sizes[array.rank];
    const WarplineTrace_ trace = {(unsigned char *)counts, table->first, table->entries,
                                  array.sizes[0], size, layout, is_real, is_signed};
    char shape[WARPLINE_NAME_], needed[WARPLINE_NAME_ + 8];
    warpline_shape_(sum->w, array, shape);
    strcat(strcpy(needed, layout == WARPLINE_COLOR_FIRST ? "[2]" : ""), table->shape);
    strcat(needed, layout == WARPLINE_COLOR_LAST ? "[2]" : "");
    if (strcmp(shape, needed)) {
        warpline_fail_(sum->w, "the counts of `%s%s` must be %s in this layout, but `%s` is %s",
                       table->name, table->shape, needed, array.name, shape);
    }
    if (size > 8) warpline_fail_(sum->w, "the counts `%s` are wider than 64 bits", array.name);
    for (size_t i = 0; i < sum->trace_count; ++i) {
        if (sum->traces[i].counts == trace.counts && sum->traces[i].first == trace.first)
            warpline_fail_(sum->w, "`%s` is added twice with `%s`", table->name, array.name);
    }
    memset(counts, 0, trace.bytes);
    sum->traces =
        (WarplineTrace_ *)warpline_resize_(sum->traces, ++sum->trace_count * sizeof trace);
    sum->traces[sum->trace_count - 1] = trace;
}

static inline void warpline_formula(Warpline *w, const char *formula) {
    WarplineText_ *const text = w->stage == WARPLINE_IN_HEAD_ ? &w->formula : &w->own_formula;
    if (w->stage != WARPLINE_IN_HEAD_) warpline_expect_(w, WARPLINE_IN_RECORD_, "this formula");
    if (!*formula || strchr(formula, '#')) warpline_fail_(w, "the formula is empty or has a #");
    text->size = 0;
    warpline_put_(text, formula);
    for (char *at = text->bytes; (at = strpbrk(at, "\r\n")) != NULL;) *at = ' ';
}

/* A formula is for White, so in the mover's view its last expression is multiplied by `_turn`. */
static inline void warpline_put_formula_(Warpline *w, const char *formula) {
    const char *const semicolon = strrchr(formula, ';');
    const char *const last = semicolon ? semicolon + 1 : formula;
    warpline_put_(&w->out, "formula ");
    warpline_append_(&w->out, formula, (size_t)(last - formula));
    warpline_put_(&w->out, w->view == WARPLINE_MOVER ? "(" : "");
    warpline_put_(&w->out, last);
    warpline_put_(&w->out, w->view == WARPLINE_MOVER ? ") * _turn\n" : "\n");
}

static inline void warpline_flush_(Warpline *w) {
    if (fwrite(w->out.bytes, 1, w->out.size, stdout) != w->out.size || fflush(stdout))
        warpline_fail_(w, "cannot write to standard output");
    w->out.size = 0, w->stage = WARPLINE_BETWEEN_;
}

static inline void warpline_end_head_(Warpline *w) {
    const char *const formula = w->formula.bytes;
    if (!formula) warpline_fail_(w, "warpline_formula must come before the first warpline_next");
    for (WarplineSum *sum = w->sums; sum; sum = sum->next) {
        int is_named = 0;
        for (int part = 0; part < WARPLINE_PARTS_; ++part)
            is_named |= sum->is_named[part] = warpline_names_(formula, sum->names[part]);
        if (!is_named) warpline_fail_(w, "the formula does not name the sum `%s`", sum->names[0]);
    }
    w->names_turn = warpline_names_(formula, "turn");
    warpline_put_formula_(w, formula);
    warpline_flush_(w);
}

/* ---- Records --------------------------------------------------------------------------------- */

static inline const char *warpline_next(Warpline *w) {
    const char *fen, *side;
    if (w->stage == WARPLINE_IN_HEAD_) warpline_end_head_(w);
    if (w->stage == WARPLINE_IN_RECORD_) warpline_fail_(w, "warpline_record was not called");
    do {
        if (!fgets(w->fen, sizeof w->fen, stdin)) return NULL;
        if (strlen(w->fen) == sizeof w->fen - 1) warpline_fail_(w, "a line is too long for a FEN");
        w->fen[strcspn(w->fen, "\r\n")] = '\0';
        fen = w->fen + strspn(w->fen, " \t");
    } while (!*fen);
    w->stage = WARPLINE_IN_RECORD_, w->own_formula.size = 0, w->const_count = 0;
    side = fen + strcspn(fen, " \t");
    side += strspn(side, " \t");
    if (*side != 'w' && *side != 'b') warpline_fail_(w, "the FEN has no side to move");
    w->turn = *side == 'w' ? 1 : -1;
    for (WarplineSum *sum = w->sums; sum; sum = sum->next) {
        sum->terms.size = 0;
        for (size_t i = 0; i < sum->trace_count; ++i)
            memset(sum->traces[i].counts, 0, sum->traces[i].bytes);
    }
    warpline_put_(&w->out, "position "), warpline_put_(&w->out, fen), warpline_put_(&w->out, "\n");
    return fen;
}

static inline void warpline_const(Warpline *w, const char *name, double value) {
    warpline_expect_(w, WARPLINE_IN_RECORD_, "warpline_const");
    warpline_check_name_(w, name);
    if (w->const_count == w->const_room) {
        w->const_room = 2 * w->const_room + 8;
        w->consts =
            (WarplineConst_ *)warpline_resize_(w->consts, w->const_room * sizeof *w->consts);
    }
    strcpy(w->consts[w->const_count].name, name);
    w->consts[w->const_count++].value = value;
}

static inline void warpline_put_term_(WarplineText_ *text, size_t weight, double coefficient) {
    if (coefficient == 0) return;
    warpline_number_(text, ' ', (double)weight);
    if (coefficient != 1) warpline_number_(text, ':', coefficient);
}

static inline void warpline_term(WarplineSum *sum, const void *weight, double coefficient) {
    const char *const name = sum->names[WARPLINE_LEAD_];
    const WarplineTable_ *const table = warpline_find_(sum->w, weight);
    const size_t at = table ? (size_t)((uintptr_t)weight - (uintptr_t)table->start) : 0;
    warpline_expect_(sum->w, WARPLINE_IN_RECORD_, "warpline_term");
    if (!table || at % table->entry_size)
        warpline_fail_(sum->w, "a term of `%s` is not the address of an entry of a table", name);
    if (!sum->is_named[WARPLINE_LEAD_])
        warpline_fail_(sum->w, "a term has no side, and the formula does not name `%s`", name);
    warpline_put_term_(&sum->terms, table->first + at / table->entry_size, coefficient);
}

static inline double warpline_count_(const WarplineTrace_ *trace, size_t index) {
    const unsigned char *const at = trace->counts + index * trace->count_size;
    union { int8_t i8; int16_t i16; int32_t i32; int64_t i64; float f32; double f64; } x;
    /* Wider unsigned counts are read as signed, so that one that is counted down from 0 works. */
    switch (trace->count_size) {
    case 1: return memcpy(&x, at, 1), trace->is_signed ? x.i8 : (uint8_t)x.i8;
    case 2: return memcpy(&x, at, 2), trace->is_signed ? x.i16 : (uint16_t)x.i16;
    case 4: return memcpy(&x, at, 4), trace->is_real ? (double)x.f32 : (double)x.i32;
    default: return memcpy(&x, at, 8), trace->is_real ? x.f64 : (double)x.i64;
    }
}

/* Prints the terms of one table, with White's and Black's counts weighed by `of[0]` and `of[1]`. */
static inline void warpline_put_trace_(Warpline *w, const WarplineTrace_ *trace, const int of[2]) {
    static const unsigned char zeros[16] = {0};
    const int is_first = trace->layout == WARPLINE_COLOR_FIRST;
    const size_t step = trace->layout == WARPLINE_COLOR_LAST ? 2 : 1;
    const size_t other = is_first ? trace->entries : step - 1; /* from one side's count */
    const size_t entry_bytes = step * trace->count_size, run = sizeof zeros / entry_bytes;
    const int first = other ? of[w->white] : of[trace->layout == WARPLINE_BLACK_ONLY];
    for (size_t i = 0; i < trace->entries;) {
        /* Most counts are zero, and are passed over a run at a time. */
        const unsigned char *const at = trace->counts + i * entry_bytes;
        const size_t end = i + run < trace->entries ? i + run : trace->entries;
        if (end == i + run && !memcmp(at, zeros, sizeof zeros) &&
            (!is_first || !memcmp(at + other * entry_bytes, zeros, sizeof zeros))) i = end;
        for (; i < end; ++i) {
            double count = first * warpline_count_(trace, i * step);
            if (other) count += of[!w->white] * warpline_count_(trace, i * step + other);
            warpline_put_term_(&w->out, trace->first + i, count);
        }
    }
}

static inline void warpline_put_sum_(const WarplineSum *sum, int part) {
    static const int of[WARPLINE_PARTS_][2] = {{1, -1}, {1, 0}, {0, 1}};
    Warpline *const w = sum->w;
    warpline_put_(&w->out, "sum "), warpline_put_(&w->out, sum->names[part]);
    for (size_t i = 0; i < sum->trace_count; ++i) {
        if (part != WARPLINE_LEAD_ && sum->traces[i].layout == WARPLINE_NET)
            warpline_fail_(w, "net counts have no sides, so there is no `%s`", sum->names[part]);
        warpline_put_trace_(w, &sum->traces[i], of[part]);
    }
    if (part == WARPLINE_LEAD_) warpline_append_(&w->out, sum->terms.bytes, sum->terms.size);
    warpline_put_(&w->out, "\n");
}

static inline void warpline_put_const_(Warpline *w, const char *name, double value) {
    warpline_put_(&w->out, "const "), warpline_put_(&w->out, name);
    warpline_number_(&w->out, ' ', value), warpline_put_(&w->out, "\n");
}

static inline void warpline_record(Warpline *w, double eval) {
    const char *const own = w->own_formula.size ? w->own_formula.bytes : NULL;
    int lacks_turn = own ? warpline_names_(own, "turn") : w->names_turn;
    warpline_expect_(w, WARPLINE_IN_RECORD_, "a record");
    if (own) warpline_put_formula_(w, own);
    if (w->view == WARPLINE_MOVER) warpline_put_const_(w, "_turn", w->turn);
    for (size_t i = 0; i < w->const_count; ++i) {
        if (own && !warpline_names_(own, w->consts[i].name)) continue;
        warpline_put_const_(w, w->consts[i].name, w->consts[i].value);
        if (!strcmp(w->consts[i].name, "turn")) lacks_turn = 0;
    }
    if (lacks_turn) warpline_put_const_(w, "turn", w->turn);
    for (const WarplineSum *sum = w->sums; sum; sum = sum->next) {
        for (int part = 0; part < WARPLINE_PARTS_; ++part) {
            if (own ? warpline_names_(own, sum->names[part]) : sum->is_named[part])
                warpline_put_sum_(sum, part);
        }
    }
    warpline_put_(&w->out, "eval"), warpline_number_(&w->out, ' ', eval);
    warpline_put_(&w->out, "\nend\n");
    warpline_flush_(w);
}

static inline int warpline_finish(Warpline *w) {
    if (w->stage != WARPLINE_BETWEEN_ || !feof(stdin))
        warpline_fail_(w, ferror(stdin) ? "cannot read standard input"
                                        : "warpline_finish came before the end of the input");
    for (WarplineSum *sum = w->sums, *next; sum; sum = next)
        next = sum->next, free(sum->traces), free(sum->terms.bytes), free(sum);
    free(w->out.bytes), free(w->formula.bytes), free(w->own_formula.bytes);
    free(w->tables), free(w->consts), free(w);
    return EXIT_SUCCESS;
}

#endif
