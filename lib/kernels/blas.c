/* Each thread inside OpenBLAS holds a buffer from its pool, which never shrinks. If the pool can't
 * grow, OpenBLAS retries forever. So the pool is grown here, once the memory is known to be
 * available, and a semaphore admits one call for each buffer. */
#include "kernels/blas.h"

#include "core/cancel.h"

#include <cblas.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* OpenBLAS exports these without declaring them. The weak ones exist only in some builds. */
extern void *blas_memory_alloc(int position);
extern void blas_memory_free(void *buffer);
[[gnu::weak]] extern int blas_thread_shutdown_(void);
[[gnu::weak]] extern void gotoblas_dynamic_init(void);
[[gnu::weak]] extern void gotoblas_dynamic_quit(void);
[[gnu::weak]] extern int blas_cpu_number;
[[gnu::weak]] extern int blas_num_threads;
[[gnu::weak]] extern int blas_server_avail;
[[gnu::weak]] extern int omp_get_max_threads(void);
[[gnu::weak]] extern void omp_set_num_threads(int count);

constexpr size_t BUFFER_SIZE = 129 << 20; /* 128 MiB and a page on x86-64; less elsewhere */
constexpr size_t MAX_BUFFER_COUNT = 120;  /* OpenBLAS prints a warning beyond 128 */
/* Minimum bytes left for tensors after additional (optional) buffers are allocated. */
constexpr size_t MIN_FREE_MEMORY = 1 << 30;

/* Held to take from `free_buffers`, so that its holder can wait for all calls to end. */
static pthread_mutex_t admission_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t free_buffers;
static atomic_size_t buffer_count;
static atomic_size_t active_worker_count; /* of all contexts */
static bool is_forked;

/* The IFUNC resolver below calls this. In a program that lld links, it runs after data pointers are
 * relocated, but before the PLT is. */
static bool is_memory_limited(void)
{
    static typeof(getrlimit) *const volatile get_limit = getrlimit;
    struct rlimit limit;
    return (get_limit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) ||
           (get_limit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY);
}

/* Its idle threads restart on demand. */
static void stop_blas_threads(void)
{
    if (openblas_get_parallel() == OPENBLAS_THREAD && blas_thread_shutdown_) {
        blas_thread_shutdown_();
    }
}

void nnpar_blas_set_threads(int count)
{
    /* OpenBLAS's own threads take their buffers unchecked. */
    count = is_memory_limited() ? 1 : NP_MAX(count, 1);
    if (count != openblas_get_num_threads()) {
        openblas_set_num_threads(count);
    }
    if (count == 1) {
        stop_blas_threads(); /* idle BLAS threads spin for 100 ms, competing with the workers */
    }
}

np_blas_info np_describe_blas(void)
{
    return (np_blas_info){openblas_get_corename(), openblas_get_num_threads()};
}

size_t np_get_blas_worker_count(const nnpar_context *ctx)
{
    bool is_single_threaded =
        openblas_get_parallel() != OPENBLAS_SEQUENTIAL && openblas_get_num_threads() == 1;
    return is_single_threaded ? np_get_worker_count(ctx) : 1;
}

static void acquire_buffers(size_t count)
{
    for (size_t taken = 0; taken < count;) {
        taken += sem_wait(&free_buffers) == 0; /* it fails when a signal arrives */
    }
}

static void suspend_blas_calls(void)
{
    pthread_mutex_lock(&admission_lock);
    acquire_buffers(buffer_count);
}

static void resume_blas_calls(void)
{
    for (size_t i = 0; i < buffer_count; i++) {
        sem_post(&free_buffers);
    }
    pthread_mutex_unlock(&admission_lock);
}

static bool has_memory_for_buffer(size_t index)
{
    size_t size = BUFFER_SIZE + (index > 0 ? MIN_FREE_MEMORY : 0);
    void *probe = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe != MAP_FAILED && munmap(probe, size) == 0;
}

/* Grows the pool towards `count` buffers. Returns whether it has any. */
static bool reserve_buffers(size_t count)
{
    /* The serial build gives wrong products when two threads call it at once. */
    count = NP_MIN(count, openblas_get_parallel() == OPENBLAS_SEQUENTIAL ? 1 : MAX_BUFFER_COUNT);
    if (buffer_count < count && has_memory_for_buffer(buffer_count)) {
        void *buffers[MAX_BUFFER_COUNT];
        size_t held = 0;
        suspend_blas_calls();
        for (; held < count && (held < buffer_count || has_memory_for_buffer(held)); held++) {
            buffers[held] = blas_memory_alloc(0);
        }
        for (size_t i = 0; i < held; i++) {
            blas_memory_free(buffers[i]);
        }
        buffer_count = NP_MAX(buffer_count, held);
        resume_blas_calls();
    }
    return buffer_count > 0;
}

void np_run_blas_parallel(nnpar_context *ctx, size_t task_count, np_task *task, void *job)
{
    size_t worker_count = NP_MIN(np_get_blas_worker_count(ctx), NP_MAX(task_count, 1));
    if (!reserve_buffers(active_worker_count += worker_count)) {
        np_abort_kernel_without_memory(
            ctx, "out of memory (OpenBLAS needs 128 MiB of address space; see `ulimit -v`)");
    } else if (worker_count > 1) {
        np_run_parallel(ctx, task_count, task, job);
    } else {
        for (size_t i = 0; i < task_count && !np_is_kernel_aborted(ctx); i++) {
            task(job, i, 0);
        }
    }
    active_worker_count -= worker_count;
}

static bool uses_openmp(void)
{
    return openblas_get_parallel() == OPENBLAS_OPENMP && omp_set_num_threads;
}

int np_begin_blas_call(void)
{
    pthread_mutex_lock(&admission_lock);
    acquire_buffers(1);
    pthread_mutex_unlock(&admission_lock);
    if (!uses_openmp()) {
        return 0;
    }
    /* That build adopts each caller's OpenMP thread count. libgomp's teams hang after a fork. */
    int openmp_thread_count = omp_get_max_threads();
    omp_set_num_threads(is_forked ? 1 : openblas_get_num_threads());
    return openmp_thread_count;
}

void np_end_blas_call(int openmp_thread_count)
{
    if (uses_openmp()) {
        omp_set_num_threads(openmp_thread_count);
    }
    sem_post(&free_buffers);
}

static void resume_blas_calls_in_child(void)
{
    is_forked = true;
    active_worker_count = 0;
    resume_blas_calls();
}

/* The name of OpenBLAS's kernel for this CPU's instruction set, or nullptr without AVX2. */
static const char *get_best_kernel_name(void)
{
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("x86-64-v4")) {
        return "SkylakeX";
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return "Haswell";
    }
#endif
    return nullptr;
}

static bool has_fallback_kernel(void)
{
    static const char *const names[] = {"Unknown", "Katmai",  "Prescott",  "Core2",
                                        "Nehalem", "Opteron", "Barcelona", "Sandybridge"};
    gotoblas_dynamic_init(); /* in a static link, OpenBLAS's constructor may not have run yet */
    for (size_t i = 0; i < NP_COUNT(names); i++) {
        if (strcmp(openblas_get_corename(), names[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* OpenBLAS picks its kernel by CPU model number, and an SSE one for a model that it doesn't know.
 * The environment variable is the only way to name another. */
static void correct_kernel(void)
{
    static const char variable[] = "OPENBLAS_CORETYPE";
    const char *name = get_best_kernel_name();
    if (!name || !gotoblas_dynamic_quit || getenv(variable) || !has_fallback_kernel()) {
        return;
    }
    int thread_count = openblas_get_num_threads();
    stop_blas_threads(); /* OpenBLAS threads read the kernel table at startup */
    setenv(variable, name, 1);
    gotoblas_dynamic_quit();
    gotoblas_dynamic_init();
    unsetenv(variable);
    if (thread_count > 1 && openblas_get_parallel() == OPENBLAS_THREAD) {
        openblas_set_num_threads(thread_count);
    }
}

static void do_nothing(void)
{
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
/* A resolver would run before the sanitizer's runtime, which can't work under a limit anyway. */
static void (*const prepare_blas_load)(void) = do_nothing;
#else
/* OpenBLAS's constructor starts a thread for each CPU, and under a memory limit those would spin
 * for their buffers and block exit(). Marking it as set up with one thread prevents that. An IFUNC
 * resolver is the only code of a library that runs before its dependencies' constructors. */
[[gnu::used]] static typeof(do_nothing) *resolve_prepare_blas_load(void)
{
    bool is_threaded_build = &blas_cpu_number && &blas_num_threads && &blas_server_avail;
    if (is_threaded_build && blas_cpu_number == 0 && is_memory_limited()) {
        blas_cpu_number = blas_num_threads = blas_server_avail = 1;
    }
    return do_nothing;
}

[[gnu::ifunc("resolve_prepare_blas_load")]] static void prepare_blas_load(void);
#endif

[[gnu::constructor]] static void initialize_blas(void)
{
    prepare_blas_load(); /* the reference makes the loader run the resolver */
    correct_kernel();
    sem_init(&free_buffers, 0, 0);
    /* A call in progress would leave OpenBLAS's locks and buffers taken in the child. */
    pthread_atfork(suspend_blas_calls, resume_blas_calls, resume_blas_calls_in_child);
}
