/* Prints the GB/s, read plus written, of a copy with non-temporal stores. x86-64 only.
 * Usage: stream_copy THREADS BYTES, where BYTES is the source and the target together. */
#define _GNU_SOURCE
#include <immintrin.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static char *touched(size_t size) {
    char *memory = aligned_alloc(2 << 20, size);
    madvise(memory, size, MADV_HUGEPAGE);
    return memset(memory, 1, size);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int threads = atoi(argv[1]);
    size_t size = strtoull(argv[2], NULL, 10) / 2;
    __m256i *source = (__m256i *)touched(size), *target = (__m256i *)touched(size);
    double best = 1e9;
    for (int try = 0; try < 10; try++) {
        double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
        {
#pragma omp for schedule(static) nowait
            for (size_t i = 0; i < size / sizeof *source; i++)
                _mm256_stream_si256(target + i, _mm256_load_si256(source + i));
            _mm_sfence();
        }
        double seconds = omp_get_wtime() - start;
        if (seconds < best) best = seconds;
    }
    printf("%f\n", 2 * size / best / 1e9);
    return 0;
}
