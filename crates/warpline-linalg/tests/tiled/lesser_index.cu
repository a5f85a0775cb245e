// One tile of the matrix that holds min(row, column) + 1.
extern "C" __global__ void lesser_index(double* tile, size_t rows, size_t cols, size_t pitch,
                                        size_t first_row, size_t first_col) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i >= rows * cols) return;
    size_t row = first_row + i % rows, col = first_col + i / rows;
    tile[i / rows * pitch + i % rows] = (row < col ? row : col) + 1;
}
