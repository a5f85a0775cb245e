// Regions are column-major: the element in row r and column c lies at `c * pitch + r`.

// Makes the first column of a square plate hot, and all others cold.
extern "C" __global__ void light(float* plate, size_t pitch, size_t side, float hot) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    size_t row = i % side, col = i / side;
    if (col < side) plate[col * pitch + row] = col == 0 ? hot : 0.0f;
}

// Each point of a square tile becomes the mean of its four neighbours. `around` holds the tile's
// old values, with a border of one point.
extern "C" __global__ void spread(const float* around, size_t around_pitch, float* tile,
                                  size_t tile_pitch, size_t side) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    size_t row = i % side, col = i / side;
    if (col >= side) return;
    const float* centre = around + (col + 1) * around_pitch + (row + 1);
    float sum = *(centre - 1) + *(centre + 1) + *(centre - around_pitch) + *(centre + around_pitch);
    tile[col * tile_pitch + row] = 0.25f * sum;
}
