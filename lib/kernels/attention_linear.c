/* Linear attention, which carries a state from token to token. */
#include "core/cancel.h"
#include "core/thread_pool.h"
#include "kernels/attention.h"

#include <math.h>

typedef struct {
    const np_attention *attention;
    const np_linear_state *state;
    size_t scratch_size; /* element count per worker */
    double *memory;
    nnpar_context *ctx;
} linear_job;

/* One head of one sample. */
typedef struct {
    int64_t sample;
    int64_t head;
    int64_t rows;
    int64_t columns;
    double *matrix;
    double *key; /* also reused for the query and the decay */
    double *value;
    double *product;
} head_state;

static void multiply_by_state(const head_state *s, double scale)
{
    for (int64_t j = 0; j < s->columns; j++) {
        s->product[j] = 0;
    }
    for (int64_t i = 0; i < s->rows; i++) {
        for (int64_t j = 0; j < s->columns; j++) {
            s->product[j] += scale * s->key[i] * s->matrix[i * s->columns + j];
        }
    }
}

static void apply_decay(const np_linear_state *state, const head_state *s, int64_t token)
{
    np_array_load(np_get_head_row(&state->decay, s->sample, s->head, token), 0,
                  state->decay_per_key ? s->rows : NP_MIN(s->rows, 1), s->key);
    for (int64_t i = 0; i < s->rows; i++) {
        double factor = exp(s->key[state->decay_per_key ? i : 0]);
        for (int64_t j = 0; j < s->columns; j++) {
            s->matrix[i * s->columns + j] *= factor;
        }
    }
}

static void update_state(const linear_job *job, const head_state *s, int64_t token)
{
    const np_attention *a = job->attention;
    int64_t key_head = s->head / (job->state->heads / a->key_heads);
    np_array_load(np_get_head_row(&a->key.current, s->sample, key_head, token), 0, s->rows, s->key);
    np_array_load(np_get_head_row(&a->value.current, s->sample, s->head, token), 0, s->columns,
                  s->value);
    if (job->state->rate.array.data) {
        double rate;
        np_array_load(np_get_head_row(&job->state->rate, s->sample, s->head, token), 0, 1, &rate);
        multiply_by_state(s, 1);
        for (int64_t j = 0; j < s->columns; j++) {
            s->value[j] = rate * (s->value[j] - s->product[j]);
        }
    }
    for (int64_t i = 0; i < s->rows; i++) {
        for (int64_t j = 0; j < s->columns; j++) {
            s->matrix[i * s->columns + j] += s->key[i] * s->value[j];
        }
    }
}

static void compute_head(void *argument, size_t task, size_t worker)
{
    const linear_job *job = argument;
    const np_attention *a = job->attention;
    int64_t state_heads = job->state->heads;
    int64_t output_heads = NP_MAX(a->query_heads, state_heads);
    int64_t group = output_heads / state_heads;
    int64_t count = a->key_size * a->value_size;
    head_state s = {
        .sample = (int64_t)task / state_heads,
        .head = (int64_t)task % state_heads,
        .rows = a->key_size,
        .columns = a->value_size,
        .matrix = job->memory + worker * job->scratch_size,
    };
    s.key = s.matrix + count;
    s.value = s.key + s.rows;
    s.product = s.value + s.columns;
    np_array_load(np_get_head_row(&job->state->initial, s.sample, s.head, 0), 0, count, s.matrix);
    for (int64_t token = 0; token < a->queries && !np_is_kernel_aborted(job->ctx); token++) {
        if (job->state->decay.array.data) {
            apply_decay(job->state, &s, token);
        }
        update_state(job, &s, token);
        np_array_store(np_get_head_row(&job->state->trajectory, s.sample, s.head, token), 0, count,
                       s.matrix);
        for (int64_t head = s.head * group; head < (s.head + 1) * group; head++) {
            int64_t query_head = head / (output_heads / a->query_heads);
            np_array_load(np_get_head_row(&a->query.current, s.sample, query_head, token), 0,
                          s.rows, s.key);
            multiply_by_state(&s, a->scale);
            np_array_store(np_get_head_row(&a->y, s.sample, head, token), 0, s.columns, s.product);
        }
    }
    np_array_store(np_get_head_row(&job->state->final, s.sample, s.head, 0), 0, count, s.matrix);
}

nnpar_status np_compute_linear_attention(const np_workspace *workspace,
                                         const np_attention *attention,
                                         const np_linear_state *state)
{
    /* The state matrix, plus one column for the key and two rows for values. */
    size_t scratch_size =
        np_multiply_sizes((size_t)attention->key_size + 2, (size_t)attention->value_size + 1);
    linear_job job = {attention, state, scratch_size, .ctx = workspace->ctx};
    NP_ARENA_NEW(workspace->ctx, workspace->arena, job.memory,
                 np_multiply_sizes(scratch_size, np_get_worker_count(workspace->ctx)));
    np_run_parallel(workspace->ctx, (size_t)(attention->batch * state->heads), compute_head, &job);
    return NNPAR_OK;
}
