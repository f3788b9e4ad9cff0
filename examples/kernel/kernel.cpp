// y = (x * x) transposed, and its gradient, in square tiles.
#include <algorithm>

template <class Step>
static void tiled(long rows, long columns, long block, Step step) {
    for (long top = 0; top < rows; top += block)
        for (long left = 0; left < columns; left += block)
            for (long i = top; i < std::min(top + block, rows); i++)
                for (long j = left; j < std::min(left + block, columns); j++)
                    step(i * columns + j, j * rows + i);
}

extern "C" void forward(const float* x, float* y, long rows, long columns, long block) {
    tiled(rows, columns, block, [=](long in, long out) { y[out] = x[in] * x[in]; });
}

extern "C" void backward(
    const float* x, const float* dy, float* dx, long rows, long columns, long block) {
    tiled(rows, columns, block, [=](long in, long out) { dx[in] = 2 * x[in] * dy[out]; });
}
