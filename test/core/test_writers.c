/* Interrupts each writer at every step with ENOSPC, SIGKILL or an allocation failure. A reader must
 * then see either the complete old or the complete new contents. The linker wraps the library's
 * file system calls with the functions here; see checks.mk. */
#include "graph_notation.h"
#include "scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum {
    FULL_DISK, /* ENOSPC from the injection point onward */
    KILL,
    NO_MEMORY,
    FAULT_KIND_COUNT
} fault_kind;

static struct {
    fault_kind kind;
    size_t injection_point; /* 1-based; 0 for none */
    size_t call_count;
    bool lacks_links; /* no hard links, as on FAT */
} disk;

static bool should_inject_fault(void)
{
    if (disk.injection_point == 0 || ++disk.call_count < disk.injection_point) {
        return false;
    }
    if (disk.kind == KILL) {
        raise(SIGKILL); /* only in the forked child */
    }
    errno = ENOSPC;
    return true;
}

#define WRAPPED(type, name, parameters)                      \
    type real_##name parameters __asm__("__real_" #name);    \
    type wrapped_##name parameters __asm__("__wrap_" #name); \
    type wrapped_##name parameters

/* Forces short writes, so that faults also occur in the middle of a buffer. */
WRAPPED(ssize_t, write, (int descriptor, const void *data, size_t size))
{
    return should_inject_fault() ? -1
                                 : real_write(descriptor, data, size > 64 ? size * 7 / 8 : size);
}

/* NFS reports ENOSPC only at close(). */
WRAPPED(int, close, (int descriptor))
{
    bool is_writable = (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
    return real_close(descriptor) != 0 || (is_writable && should_inject_fault()) ? -1 : 0;
}

WRAPPED(int, open64, (const char *path, int flags, mode_t mode))
{
    return flags & O_CREAT && should_inject_fault() ? -1 : real_open64(path, flags, mode);
}

static void start_concurrent_writer(void);

/* Counts down this thread's renames; a concurrent writer starts at the last. */
static thread_local size_t renames_until_race;

WRAPPED(int, rename, (const char *from, const char *to))
{
    bool starts_race = renames_until_race == 1;
    renames_until_race -= renames_until_race > 0;
    if (starts_race) {
        start_concurrent_writer();
    }
    return should_inject_fault() ? -1 : real_rename(from, to);
}

WRAPPED(int, link, (const char *from, const char *to))
{
    errno = EPERM;
    return disk.lacks_links || should_inject_fault() ? -1 : real_link(from, to);
}

WRAPPED(int, mkdir, (const char *path, mode_t mode))
{
    return should_inject_fault() ? -1 : real_mkdir(path, mode);
}

WRAPPED(char *, mkdtemp, (char *pattern))
{
    return should_inject_fault() ? nullptr : real_mkdtemp(pattern);
}

enum {
    OLD,
    NEW,
    VERSION_COUNT
};

constexpr int MAX_OPEN_DIRECTORIES = 8;

/* Both versions have equal sizes, so a mix of the two is detectable only by content. */
typedef struct {
    nnpar_graph *graph;
    nnpar_tensor *tensor;
    nnpar_statistics *statistics;
    const nnpar_reproducer *reproducer;
    const char *text;
} contents;

typedef struct {
    const char *name;
    const char *file;
    nnpar_status (*write)(nnpar_context *ctx, const contents *payload, const char *path);
    nnpar_status (*read)(nnpar_context *ctx, const char *path, uint64_t *digest);
    /* For writers that cannot replace their files atomically: the reader's expected error
     * substring. */
    const char *expected_error;
    bool lacks_links;
    bool never_replaces;
} writer;

static nnpar_status write_report(nnpar_context *ctx, const contents *payload, const char *path)
{
    return nnpar_report_save(ctx, payload->text, path);
}

static nnpar_status write_model(nnpar_context *ctx, const contents *payload, const char *path)
{
    return nnpar_graph_save(ctx, payload->graph, path, nullptr);
}

static nnpar_status write_model_and_data(nnpar_context *ctx, const contents *payload,
                                         const char *path)
{
    nnpar_save_options options = {sizeof options, .external_above = 1};
    return nnpar_graph_save(ctx, payload->graph, path, &options);
}

static nnpar_status write_dump(nnpar_context *ctx, const contents *payload, const char *path)
{
    static const char *const names[] = {"a", "b", "c"};
    nnpar_dump_writer *dump;
    nnpar_status status = nnpar_dump_writer_new(ctx, path, &dump);
    for (size_t i = 0; i < (strstr(path, ".npy") ? 1 : NP_COUNT(names)) && status == NNPAR_OK;
         i++) {
        status = nnpar_dump_writer_add(ctx, dump, names[i], payload->tensor);
    }
    status = status == NNPAR_OK ? nnpar_dump_writer_commit(ctx, dump) : status;
    nnpar_dump_writer_free(dump);
    return status;
}

static nnpar_status write_statistics(nnpar_context *ctx, const contents *payload, const char *path)
{
    return nnpar_statistics_save(ctx, payload->statistics, path);
}

static nnpar_status write_reproducer(nnpar_context *ctx, const contents *payload, const char *path)
{
    return nnpar_reproducer_save(ctx, payload->reproducer, path);
}

static uint64_t walked_digest;
static size_t walked_count;

static int digest_file(const char *path, const struct stat *file_status, int kind,
                       struct FTW *position)
{
    static char bytes[1 << 16];
    FILE *file = kind == FTW_F ? fopen(path, "rb") : nullptr;
    if (file) {
        walked_digest += update_digest(0, bytes, fread(bytes, 1, sizeof bytes, file));
        fclose(file);
    }
    walked_count += position->level > 0;
    return file_status->st_size > (off_t)sizeof bytes;
}

/* Computes a digest of all files at or under `path`. */
static nnpar_status digest_tree(nnpar_context *, const char *path, uint64_t *digest)
{
    walked_digest = walked_count = 0;
    assert_int_equal(nftw(path, digest_file, MAX_OPEN_DIRECTORIES, FTW_PHYS), 0);
    *digest = walked_digest + walked_count;
    return NNPAR_OK;
}

static nnpar_status read_model(nnpar_context *ctx, const char *path, uint64_t *digest)
{
    nnpar_graph *graph;
    void *bytes;
    size_t size;
    NP_TRY(nnpar_graph_load(ctx, path, &graph));
    assert_succeeds(ctx, nnpar_graph_serialize(ctx, graph, &size, &bytes));
    *digest = update_digest(0, bytes, size);
    nnpar_memory_free(bytes);
    nnpar_graph_free(graph);
    return NNPAR_OK;
}

static nnpar_status read_dump(nnpar_context *ctx, const char *path, uint64_t *digest)
{
    nnpar_dump *dump;
    NP_TRY(nnpar_dump_open(ctx, path, nullptr, &dump));
    for (size_t i = 0; i < nnpar_dump_count(dump); i++) {
        nnpar_tensor *tensor;
        assert_succeeds(ctx, nnpar_dump_read(ctx, dump, i, &tensor));
        *digest = update_digest(*digest, nnpar_tensor_data(tensor),
                                nnpar_tensor_count(tensor) * sizeof(float));
        nnpar_tensor_free(tensor);
    }
    nnpar_dump_free(dump);
    return NNPAR_OK;
}

static const writer writers[] = {
    {"a report", "report.json", write_report, digest_tree},
    {"a model", "model.onnx", write_model, read_model},
    {"a model with external data", "model.onnx", write_model_and_data, read_model},
    {"the same without hard links", "model.onnx", write_model_and_data, read_model, "external data",
     .lacks_links = true},
    {"an array", "a.npy", write_dump, read_dump},
    {"an archive", "dump.npz", write_dump, read_dump},
    {"a directory of arrays", "dump", write_dump, read_dump, "was interrupted"},
    {"statistics", "statistics.npz", write_statistics, digest_tree},
    {"a reproducer", "bundle", write_reproducer, digest_tree, .never_replaces = true},
};

typedef struct {
    fixture *f;
    const writer *row;
    const char *path;
    contents versions[VERSION_COUNT];
    uint64_t digests[VERSION_COUNT];
} writer_fixture;

/* Returns whether the child was killed before the write completed. */
static bool write_until_killed(const writer_fixture *b, size_t injection_point)
{
    pid_t child = fork();
    if (child == 0) {
        disk.injection_point = injection_point;
        _exit((int)b->row->write(b->f->ctx, &b->versions[NEW], b->path));
    }
    int wait_status = 0;
    assert_true(child > 0 && waitpid(child, &wait_status, 0) == child);
    assert_true(WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGKILL
                                         : WEXITSTATUS(wait_status) == 0);
    return WIFSIGNALED(wait_status);
}

static bool write_with_failure(const writer_fixture *b, size_t injection_point)
{
    fixture *f = b->f;
    bool is_full = disk.kind == FULL_DISK;
    size_t descriptors = count_directory_entries("/proc/self/fd");
    disk.injection_point = is_full ? injection_point : 0;
    f->tracker.failing_request = is_full ? 0 : f->tracker.request_count + injection_point;
    nnpar_status status = b->row->write(f->ctx, &b->versions[NEW], b->path);
    bool reached = is_full ? disk.call_count >= injection_point
                           : f->tracker.request_count >= f->tracker.failing_request;
    disk.injection_point = f->tracker.failing_request = 0;
    assert_int_equal(count_directory_entries("/proc/self/fd"), descriptors);
    if (status != NNPAR_OK) {
        assert_true(reached);
        assert_fails(f->ctx, status, is_full ? NNPAR_IO_ERROR : NNPAR_OUT_OF_MEMORY,
                     is_full ? "No space left" : "out of memory");
        assert_true(!is_full || strstr(nnpar_context_message(f->ctx), b->path));
    } else {
        assert_false(reached);
    }
    return reached;
}

static uint64_t read_digest(const writer_fixture *b)
{
    uint64_t digest = 0;
    assert_succeeds(b->f->ctx, b->row->read(b->f->ctx, b->path, &digest));
    return digest;
}

/* Returns whether the previous state is still intact. */
static bool assert_old_or_new_contents(const writer_fixture *b, bool replaces)
{
    uint64_t digest = 0;
    if (access(b->path, F_OK) != 0) {
        assert_false(replaces);
        return true;
    }
    nnpar_status status = b->row->read(b->f->ctx, b->path, &digest);
    if (status != NNPAR_OK) {
        assert_true(replaces && b->row->expected_error);
        assert_fails(b->f->ctx, status, status, b->row->expected_error);
        return false;
    }
    if (digest != b->digests[NEW] && (!replaces || digest != b->digests[OLD])) {
        fail_msg("fault kind %d left a mix of old and new contents", (int)disk.kind);
    }
    return digest != b->digests[NEW];
}

/* Returns whether the write reached `injection_point`. */
static bool check_interrupted_write(const writer_fixture *b, bool replaces, size_t injection_point)
{
    nnpar_context *ctx = b->f->ctx;
    uint64_t before;
    uint64_t after;
    fixture_clear_directory(b->f);
    assert_succeeds(ctx, replaces ? b->row->write(ctx, &b->versions[OLD], b->path) : NNPAR_OK);
    (void)digest_tree(ctx, b->f->directory, &before);
    disk.call_count = 0;
    bool reached = disk.kind == KILL ? write_until_killed(b, injection_point)
                                     : write_with_failure(b, injection_point);
    bool is_unchanged = assert_old_or_new_contents(b, replaces);
    (void)digest_tree(ctx, b->f->directory, &after);
    if (disk.kind != KILL && is_unchanged) {
        assert_int_equal(after, before); /* no temporary files remain */
    }
    if (reached && (is_unchanged || !b->row->never_replaces)) {
        assert_succeeds(ctx, b->row->write(ctx, &b->versions[NEW], b->path));
    }
    assert_int_equal(read_digest(b), b->digests[NEW]);
    return reached;
}

static struct {
    const writer_fixture *setup;
    pthread_t thread;
    atomic_bool is_blocked_or_done;
    nnpar_status status;
} race;

/* A writer polls this callback while it waits for a lock. */
static int signal_blocked(void *)
{
    race.is_blocked_or_done = true;
    return 0;
}

static void *run_concurrent_writer(void *)
{
    nnpar_context *ctx;
    nnpar_callbacks callbacks = {sizeof callbacks, .cancel = signal_blocked};
    if (nnpar_context_new(nullptr, &ctx) == NNPAR_OK &&
        nnpar_context_set_callbacks(ctx, &callbacks) == NNPAR_OK) {
        race.status = race.setup->row->write(ctx, &race.setup->versions[OLD], race.setup->path);
    }
    nnpar_context_free(ctx);
    race.is_blocked_or_done = true;
    return nullptr;
}

static void start_concurrent_writer(void)
{
    race.is_blocked_or_done = false;
    race.status = NNPAR_OUT_OF_MEMORY;
    assert_int_equal(pthread_create(&race.thread, nullptr, run_concurrent_writer, nullptr), 0);
    while (!race.is_blocked_or_done) {
        sched_yield();
    }
}

/* Returns whether the first writer performs at least `rename_index` renames. */
static bool check_concurrent_write(const writer_fixture *b, bool replaces, size_t rename_index)
{
    nnpar_context *ctx = b->f->ctx;
    fixture_clear_directory(b->f);
    assert_succeeds(ctx, replaces ? b->row->write(ctx, &b->versions[OLD], b->path) : NNPAR_OK);
    race.setup = b;
    renames_until_race = rename_index;
    assert_succeeds(ctx, b->row->write(ctx, &b->versions[NEW], b->path));
    bool has_raced = renames_until_race == 0;
    renames_until_race = 0;
    if (has_raced) {
        assert_int_equal(pthread_join(race.thread, nullptr), 0);
        assert_int_equal(race.status, NNPAR_OK);
    }
    uint64_t digest = read_digest(b);
    assert_true(digest == b->digests[NEW] || (has_raced && digest == b->digests[OLD]));
    return has_raced;
}

static void sweep_concurrent_writes(const writer_fixture *b)
{
    for (int replaces = 0; replaces <= 1 && !b->row->never_replaces; replaces++) {
        size_t rename_index = 1;
        while (check_concurrent_write(b, replaces, rename_index)) {
            rename_index++;
        }
        assert_true(rename_index > 1);
    }
}

static void make_contents(nnpar_context *ctx, size_t version, contents *payload)
{
    payload->graph = parse_graph_text(
        ctx, "x input 1,16; w noise 16,16 {1|2}; m MatMul x w; y {Sin|Cos} m; y output", version);
    payload->tensor = make_random_tensor(ctx, DIMS(2, 50), version);
    payload->text = version == OLD ? "the old report" : "the new report";
    assert_succeeds(ctx, nnpar_statistics_new(ctx, &payload->statistics));
    assert_succeeds(ctx,
                    nnpar_statistics_add_tensor(ctx, payload->statistics, "t", payload->tensor, 0));
}

/* Under ASan, fork() is slow and a killed process produces no leak report. */
#ifdef __SANITIZE_ADDRESS__
#define KILL_STRIDE 8
#else
#define KILL_STRIDE 1
#endif

static void sweep_faults(const writer_fixture *b)
{
    static const size_t strides[] = {[FULL_DISK] = 1, [KILL] = KILL_STRIDE, [NO_MEMORY] = 1};
    size_t counts[FAULT_KIND_COUNT] = {0};
    for (disk.kind = FULL_DISK; disk.kind < FAULT_KIND_COUNT; disk.kind++) {
        for (int replaces = 0; replaces <= !b->row->never_replaces; replaces++) {
            for (size_t injection_point = 1; check_interrupted_write(b, replaces, injection_point);
                 injection_point += strides[disk.kind]) {
                counts[disk.kind]++;
            }
        }
    }
    print_message("%zu full disks, %zu kills, %zu allocations\n", counts[FULL_DISK], counts[KILL],
                  counts[NO_MEMORY]);
    assert_true(counts[FULL_DISK] >= 4 && counts[KILL] > 0 && counts[NO_MEMORY] > 0);
}

static void interrupted_write_is_atomic(void **state)
{
    writer_fixture b = {.row = *state};
    assert_int_equal(fixture_set_up(state), 0);
    b.f = *state;
    b.path = fixture_get_path(b.f, b.row->file);
    disk.lacks_links = b.row->lacks_links;
    nnpar_context *ctx = b.f->ctx;
    scenario_config config;
    scenario_run run = {ctx, &config};
    scenario_prepare(ctx, scenario_find_by_name("reduce by replay"), &config);
    assert_succeeds(ctx,
                    b.row->write == write_reproducer ? config.definition->job(&run) : NNPAR_OK);
    for (size_t i = 0; i < VERSION_COUNT; i++) {
        b.versions[i].reproducer = run.reproducer;
        make_contents(ctx, i, &b.versions[i]);
        fixture_clear_directory(b.f);
        assert_succeeds(ctx, b.row->write(ctx, &b.versions[i], b.path));
        b.digests[i] = read_digest(&b);
    }
    assert_true(b.row->never_replaces || b.digests[OLD] != b.digests[NEW]);
    sweep_concurrent_writes(&b);
    ctx->unpooled_arenas = true;
    sweep_faults(&b);
    for (size_t i = 0; i < VERSION_COUNT; i++) {
        nnpar_graph_free(b.versions[i].graph);
        nnpar_tensor_free(b.versions[i].tensor);
        nnpar_statistics_free(b.versions[i].statistics);
    }
    scenario_run_clear(&run);
    scenario_clear(&config);
}

int main(void)
{
    struct CMUnitTest tests[NP_COUNT(writers)];
    for (size_t i = 0; i < NP_COUNT(writers); i++) {
        tests[i] = (struct CMUnitTest){writers[i].name, interrupted_write_is_atomic, nullptr,
                                       fixture_tear_down, (void *)&writers[i]};
    }
    nnpar_blas_set_threads(1);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
