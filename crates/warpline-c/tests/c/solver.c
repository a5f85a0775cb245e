// The dense solver.

#include <complex.h>
#include <math.h>

#include "test.h"

static void a_system_with_gaps_is_solved_in_place_in_either_layout(void) {
    double a[] = {0, 2, NAN, 4, 1}, b[] = {4, 6, 2, 5};
    warpline_matrix matrix = {a, 2, 2, true, 3}, both = {b, 2, 2};
    warpline_solve_report report;
    OK(warpline_solve(rt, WARPLINE_F64, matrix, both, both, NULL, &report));
    EXPECT(!memcmp(b, (double[]){1, 2, 1, 1}, sizeof b));
    EXPECT(!report.is_cholesky && report.sign[0] == -1 && fabs(report.logdet - log(8)) < 1e-12 && report.rcond > 0.1);

    double x[] = {0, 0, 9, 0, 0};
    warpline_solve_options mixed = {.mixed_precision = true};
    OK(warpline_solve(rt, WARPLINE_F64, matrix, both, (warpline_matrix){x, 2, 2, true, 3}, &mixed, NULL));
    double expected[] = {0.375, 0.125, 9, 0.5, 0.5};
    for (int i = 0; i < 5; i++) EXPECT(fabs(x[i] - expected[i]) < 1e-15);
}

static void a_complex_matrix_is_inverted(void) {
    float complex a[] = {2, -I, I, 1}, inverse[4];
    warpline_solve_report report;
    OK(warpline_invert(rt, WARPLINE_COMPLEX_F32, (warpline_matrix){a, 2, 2}, (warpline_matrix){inverse, 2, 2}, NULL, &report));
    float complex expected[] = {1, I, -I, 2};
    for (int i = 0; i < 4; i++) EXPECT(cabsf(inverse[i] - expected[i]) < 1e-5);
    EXPECT(report.is_cholesky);
}

static void a_system_with_no_right_answer_is_an_error_and_writes_nothing(void) {
    double ones[] = {1, 1, 1, 1}, indefinite[] = {1, 2, 2, 1}, infinite[] = {1, 0, 0, INFINITY}, x[] = {7, 7};
    warpline_matrix b = {x, 2, 1};
    warpline_solve_options definite = {WARPLINE_ASSUME_POSITIVE_DEFINITE};
    FAILS(warpline_solve(rt, WARPLINE_F64, (warpline_matrix){ones, 2, 2}, b, b, NULL, NULL), WARPLINE_SINGULAR, "singular");
    FAILS(warpline_solve(rt, WARPLINE_F64, (warpline_matrix){indefinite, 2, 2}, b, b, &definite, NULL), WARPLINE_BAD_VALUES, "positive definite");
    FAILS(warpline_solve(rt, WARPLINE_F64, (warpline_matrix){infinite, 2, 2}, b, b, NULL, NULL), WARPLINE_BAD_VALUES, "inf");
    FAILS(warpline_solve(rt, WARPLINE_F64, (warpline_matrix){ones, 2, 1}, b, b, NULL, NULL), WARPLINE_INVALID, "square");
    FAILS(warpline_solve(rt, WARPLINE_F64, (warpline_matrix){NULL, 2, 2}, b, b, NULL, NULL), WARPLINE_INVALID, "the matrix: a null");
    FAILS(warpline_solve(rt, WARPLINE_I32, (warpline_matrix){ones, 2, 2}, b, b, NULL, NULL), WARPLINE_INVALID, "integers");
    FAILS(warpline_invert(rt, WARPLINE_F64, (warpline_matrix){indefinite, 2, 2}, b, NULL, NULL), WARPLINE_INVALID, "must be 2 x 2");
    EXPECT(x[0] == 7 && x[1] == 7);
}

int main(int argc, char **argv) {
    RUN(a_system_with_gaps_is_solved_in_place_in_either_layout);
    RUN(a_complex_matrix_is_inverted);
    RUN(a_system_with_no_right_answer_is_an_error_and_writes_nothing);
}
