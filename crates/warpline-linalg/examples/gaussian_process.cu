// One tile of the covariance between two sets of points on a line: a squared-exponential kernel,
// with `noise` added to the tile's own diagonal.
extern "C" __global__ void covariance(const double* row_points, const double* col_points,
                                      double* tile, size_t rows, size_t cols, size_t pitch,
                                      double length, double noise) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    size_t row = i % rows, col = i / rows;
    if (col >= cols) return;
    double distance = (row_points[row] - col_points[col]) / length;
    tile[col * pitch + row] = exp(-0.5 * distance * distance) + (row == col ? noise : 0.0);
}
