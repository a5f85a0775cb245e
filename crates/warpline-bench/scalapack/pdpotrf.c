// Times ScaLAPACK's Cholesky factorisation on a matrix like that of `warpline solve --random`.
//
//     mpirun -np RANKS pdpotrf N BLOCK GRID-ROWS L|U
//
// Prints the seconds, and the logarithm of the determinant.

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

void Cblacs_get(int context, int what, int *value);
void Cblacs_gridinit(int *context, const char *order, int rows, int cols);
void Cblacs_gridinfo(int context, int *rows, int *cols, int *row, int *col);
int numroc_(const int *n, const int *block, const int *own, const int *first, const int *count);
void descinit_(int *desc, const int *rows, const int *cols, const int *row_block,
               const int *col_block, const int *first_row, const int *first_col,
               const int *context, const int *pitch, int *info);
void pdpotrf_(const char *triangle, const int *n, double *a, const int *row, const int *col,
              const int *desc, int *info, size_t triangle_len);

static void require(int holds, const char *message) {
    if (!holds) {
        fprintf(stderr, "error: %s\n", message);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static int global_index(int local, int block, int own, int count) {
    return (local / block * count + own) * block + local % block;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, ranks, context, row, col, info, desc[9];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(argc == 5, "usage: pdpotrf N BLOCK GRID-ROWS L|U");
    const int n = atoi(argv[1]), block = atoi(argv[2]), zero = 0, one = 1;
    int down = atoi(argv[3]);
    require(n > 0 && block > 0 && down > 0 && ranks % down == 0, "the sizes make no grid");
    int across = ranks / down;
    Cblacs_get(0, 0, &context);
    Cblacs_gridinit(&context, "R", down, across);
    Cblacs_gridinfo(context, &down, &across, &row, &col);

    // Huge pages, as Warpline's tiles have, and columns that keep out of each other's cache sets.
    const int rows = numroc_(&n, &block, &row, &zero, &down), pitch = ((rows + 7) / 8 | 1) * 8;
    const int cols = numroc_(&n, &block, &col, &zero, &across);
    const size_t page = 2 << 20, bytes = (sizeof(double) * pitch * cols / page + 1) * page;
    double *a = aligned_alloc(page, bytes), (*points)[3] = malloc(n * sizeof *points);
    require(a && points, "out of memory");
    madvise(a, bytes, MADV_HUGEPAGE);
    descinit_(desc, &n, &n, &block, &block, &zero, &zero, &context, &pitch, &info);
    require(info == 0, "descinit failed");

    srand48(0);
    for (int i = 0; i < 3 * n; i++) points[i / 3][i % 3] = drand48();
    for (int j = 0; j < cols; j++) {
        const double *q = points[global_index(j, block, col, across)];
        for (int i = 0; i < rows; i++) {
            const double *p = points[global_index(i, block, row, down)];
            const double x = p[0] - q[0], y = p[1] - q[1], z = p[2] - q[2];
            a[(size_t)j * pitch + i] = p == q ? 1 + 1e-5 * n : 1 / (1 + 4 * (x * x + y * y + z * z));
        }
    }

    MPI_Barrier(MPI_COMM_WORLD);
    const double began = MPI_Wtime();
    pdpotrf_(argv[4], &n, a, &one, &one, desc, &info, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    const double seconds = MPI_Wtime() - began;
    require(info == 0, "pdpotrf failed");

    double own = 0, logdet;
    for (int j = 0; j < cols; j++) {
        const int at = global_index(j, block, col, across);
        const int i = at / block / down * block + at % block;
        if (at / block % down == row) own += 2 * log(a[(size_t)j * pitch + i]);
    }
    MPI_Reduce(&own, &logdet, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%.3f %.6f\n", seconds, logdet);
    MPI_Finalize();
}
