/* Stands in for NVIDIA's driver and NVML, on a clock in microseconds that only their calls advance.
 *
 * Launching costs the host LAUNCH, and waiting SYNC. A stream runs its work in order, and a launch
 * blocks while QUEUE earlier ones are pending in it.
 * Variables: SIM_FREE (bytes), SIM_REASONS (for a low clock), SIM_PROCESSES, SIM_CARDS (which are
 * all the same one) and SIM_COMPUTE_MODE. Processes that name one file in SIM_CONTEXTS see each
 * other's contexts, as locks on its bytes. With -DOLD it lacks the calls of CUDA 12.5. With
 * -DREAL_HEADER, the compiler holds it to the toolkit's cuda.h.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef REAL_HEADER
#include <cuda.h>
#undef cuEventElapsedTime
#else
typedef int CUresult, CUdevice, CUdevice_attribute;
typedef void *CUcontext, *CUstream, *CUevent;
typedef unsigned long long CUdeviceptr;
typedef void (*CUhostFn)(void *);
#endif

enum { LAUNCH = 5, SYNC = 8, L2 = 50 << 20, BYTES_PER_US = 3000000, STREAMS = 64, QUEUE = 1024 };
enum { INVALID = 1, NOT_INITIALIZED = 3, UNAVAILABLE = 46, NO_CONTEXT = 201, NOT_READY = 600 };
enum { EXCLUSIVE_PROCESS = 3, MOST_CONTEXTS = 32 };
static double now = 1, busy_until[STREAMS], ends[STREAMS][QUEUE];
static unsigned launches[STREAMS];
static int started, streams = 2, flushed, context, contexts_file;
static CUcontext current;

static double later(double a, double b) { return a > b ? a : b; }
static double setting(const char *name, double usual) {
    return getenv(name) ? atof(getenv(name)) : usual;
}
static CUresult queue(CUstream stream, double us) {
    if (current != (CUcontext)&context) return NO_CONTEXT;
    double *until = &busy_until[(uintptr_t)stream];
    double *oldest = &ends[(uintptr_t)stream][launches[(uintptr_t)stream]++ % QUEUE];
    now = later(now, *oldest) + LAUNCH;
    *oldest = *until = later(*until, now) + us;
    return 0;
}
static double all_done(void) {
    double last = now;
    for (int i = 0; i < streams; i++) last = later(last, busy_until[i]);
    return last;
}
static int lock_byte(int command, int index) {
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = index, .l_len = 1};
    return fcntl(contexts_file, command, &lock) ? -1 : lock.l_type;
}
static int other_contexts(void) {
    int count = 0;
    for (int i = 0; contexts_file && i < MOST_CONTEXTS; i++)
        count += lock_byte(F_GETLK, i) == F_WRLCK;
    return count;
}
static CUresult open_context(void) {
    if (context || !getenv("SIM_CONTEXTS")) return 0;
    if (!contexts_file) contexts_file = open(getenv("SIM_CONTEXTS"), O_RDWR | O_CREAT, 0600);
    int most = setting("SIM_COMPUTE_MODE", 0) == EXCLUSIVE_PROCESS ? 1 : MOST_CONTEXTS;
    for (int i = 0; i < most && !context; i++) context = lock_byte(F_SETLK, i) != -1;
    return context ? 0 : UNAVAILABLE;
}

/* For tests. Streams 0 and 1 exist from the start. */
double sim_now(void) { return now; }
void sim_host_work(double us) { now += us; }
void sim_wait(CUstream stream) { now = later(now, busy_until[(uintptr_t)stream]) + SYNC; }
void sim_kernel(CUstream stream, double warm_us, double cold_us) {
    current = (CUcontext)&context;
    queue(stream, flushed ? cold_us : warm_us);
    flushed = 0;
}
void sim_callback(CUstream stream, CUstream after, double us) {
    double *until = &busy_until[(uintptr_t)stream];
    *until = later(*until, busy_until[(uintptr_t)after]) + us;
}

CUresult cuInit(unsigned flags) { started = 1; return 0; }
CUresult cuGetErrorString(CUresult error, const char **text) { *text = "simulated"; return 0; }
CUresult cuDeviceGetCount(int *count) {
    *count = setting("SIM_CARDS", 1);
    return started ? 0 : NOT_INITIALIZED;
}
CUresult cuDeviceGet(CUdevice *device, int index) {
    *device = 7;
    return index < setting("SIM_CARDS", 1) ? 0 : INVALID;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    *value = which == 20 ? setting("SIM_COMPUTE_MODE", 0) : which == 38 ? L2 : 9;
    return device == 7 && (which == 20 || which == 38 || which == 75) ? 0 : INVALID;
}
CUresult cuDeviceGetPCIBusId(char *text, int length, CUdevice device) {
    strncpy(text, "0000:3B:00.0", length);
    return 0;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *found, CUdevice device) {
    *found = (CUcontext)&context;
    return device == 7 ? open_context() : INVALID;
}
CUresult cuCtxSetCurrent(CUcontext given) { current = given; return 0; }
CUresult cuCtxSynchronize(void) { now = all_done() + SYNC; return 0; }
CUresult cuMemGetInfo_v2(size_t *left, size_t *total) {
    *left = *total = setting("SIM_FREE", 64 << 20);
    return 0;
}
CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) { *address = 1ull << 40; return 0; }
CUresult cuMemFree_v2(CUdeviceptr address) { return address == 1ull << 40 ? 0 : INVALID; }
CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t size, CUstream stream) {
    flushed = size >= L2;
    return address == 1ull << 40 ? queue(stream, (double)size / BYTES_PER_US) : INVALID;
}
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return queue(stream, 2.0 * size / BYTES_PER_US);
}
CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    *stream = (CUstream)(uintptr_t)streams++;
    return streams <= STREAMS ? 0 : INVALID;
}
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
    return function == (CUhostFn)usleep ? queue(stream, (uintptr_t)argument) : INVALID;
}
CUresult cuEventCreate(CUevent *event, unsigned flags) {
    *event = calloc(1, sizeof(double));
    return 0;
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
    CUresult result = queue(stream, 0);
    *(double *)event = busy_until[(uintptr_t)stream];
    return result;
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    busy_until[(uintptr_t)stream] = later(busy_until[(uintptr_t)stream], *(double *)event);
    return 0;
}
CUresult cuEventQuery(CUevent event) { return *(double *)event <= now ? 0 : NOT_READY; }
CUresult cuEventSynchronize(CUevent event) { now = later(now, *(double *)event) + SYNC; return 0; }
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
    *ms = (*(double *)end - *(double *)start) / 1e3;
    return *(double *)end <= now ? 0 : NOT_READY;
}
#ifndef OLD
/* Crossing from one stream to another takes the device 3 microseconds. */
CUresult cuCtxRecordEvent(CUcontext given, CUevent event) {
    *(double *)event = all_done() + 3;
    return given == (CUcontext)&context ? 0 : INVALID;
}
CUresult cuCtxWaitEvent(CUcontext given, CUevent event) {
    for (int i = 0; i < streams; i++) busy_until[i] = later(busy_until[i], *(double *)event);
    return given == (CUcontext)&context ? 0 : INVALID;
}
#endif

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, void **card) {
    if (strcmp(id, "0000:3B:00.0")) return 6;
    *card = &context;
    return 0;
}
int nvmlDeviceGetCurrentClocksThrottleReasons(void *card, unsigned long long *reasons) {
    *reasons = setting("SIM_REASONS", 1);
    return card == &context ? 0 : 2;
}
int nvmlDeviceGetComputeRunningProcesses_v3(void *card, unsigned *count, void *found) {
    *count = setting("SIM_PROCESSES", 1) + other_contexts();
    return *count ? 7 : 0;
}
