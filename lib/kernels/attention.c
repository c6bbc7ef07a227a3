/* Computes multi-head softmax attention. */
#include "kernels/attention.h"

#include "core/thread_pool.h"
#include "kernels/normalize.h"

#include <math.h>
#include <string.h>

constexpr size_t COST_PER_SCORE = 16;
constexpr int LINES_PER_WORKER = 3; /* the scores, their total bias, and one bias operand */

/* The matrices contain the current head. */
typedef struct {
    const np_workspace *workspace;
    const np_attention *attention;
    int64_t total; /* key count, including past keys */
    int64_t sample;
    int64_t head;
    np_array queries;
    np_array keys;
    np_array values;
    np_array scores;
    np_array result;
    int64_t line_length;
    double *lines;
} attention_job;

static void gather_head(const attention_job *job, const np_attention_operand *operand, int64_t head,
                        int64_t size, np_array matrix)
{
    bool is_query = operand == &job->attention->query;
    int64_t past = is_query ? 0 : job->attention->past;
    int64_t tokens = is_query ? job->attention->queries : job->total;
    double *row = job->lines;
    double *bias = row + job->line_length;
    np_array_load(operand->bias, head * size, size, bias);
    for (int64_t token = 0; token < tokens && size > 0; token++) {
        bool is_current = token >= past;
        np_array source = is_current
                              ? np_get_head_row(&operand->current, job->sample, head, token - past)
                              : np_get_head_row(&operand->past, job->sample, head, token);
        np_array_load(source, 0, size, row);
        for (int64_t i = 0; i < size && is_current && operand->bias.data; i++) {
            row[i] += bias[i];
        }
        np_array_store(matrix, token * size, size, row);
        np_array_store(np_get_head_row(&operand->present, job->sample, head, token), 0, size, row);
    }
}

static void add_bias(const attention_job *job, const np_score_bias *bias, int64_t query,
                     double *sums)
{
    int64_t entry_count = job->total - bias->missing;
    np_array row = np_get_head_row(&bias->rows, job->sample, job->head, query);
    if (row.data) {
        double *terms = sums + job->line_length;
        np_load_doubles(row.dtype, row.data, 0, bias->key_step, (size_t)entry_count, terms);
        for (int64_t i = 0; i < entry_count; i++) {
            double if_bool = terms[i] != 0 ? 0 : -INFINITY;
            sums[i] += row.dtype == NNPAR_BOOL ? if_bool : terms[i];
        }
    }
    for (int64_t i = entry_count; i < job->total; i++) {
        sums[i] = -INFINITY;
    }
}

static bool is_key_in_range(const attention_job *job, int64_t query, int64_t key)
{
    const np_attention *a = job->attention;
    int64_t count = a->key_counts ? a->key_counts[job->sample] : job->total;
    int64_t position = query + (a->key_counts && a->past == 0 ? count - a->queries : a->past);
    return key < count && !(a->causal && key > position) &&
           !(a->left_window.is_bounded && position - key > a->left_window.size) &&
           !(a->right_window.is_bounded && key - position > a->right_window.size);
}

/* Returns whether all keys are masked, which depends on the biases and not on the scores. */
static bool mask_scores(const attention_job *job, int64_t query, double *scores)
{
    double *bias = memset(scores + job->line_length, 0, (size_t)job->total * sizeof *bias);
    add_bias(job, &job->attention->mask, query, bias);
    add_bias(job, &job->attention->padding, query, bias);
    bool is_fully_masked = true;
    for (int64_t key = 0; key < job->total; key++) {
        bool is_in_range = is_key_in_range(job, query, key);
        scores[key] = is_in_range ? scores[key] + bias[key] : -INFINITY;
        is_fully_masked &= !is_in_range || bias[key] == -INFINITY;
    }
    return is_fully_masked;
}

static void store_stage(const attention_job *job, np_score_stage stage, int64_t query,
                        const double *scores)
{
    const np_attention *a = job->attention;
    if (stage == a->stage) {
        np_array_store(np_get_head_row(&a->scores, job->sample, job->head, query), 0, job->total,
                       scores);
    }
}

static void normalize_scores(const attention_job *job, int64_t query, double *scores)
{
    const np_attention *a = job->attention;
    for (int64_t i = 0; i < job->total; i++) {
        scores[i] *= a->scale;
    }
    store_stage(job, NP_SCORES_SCALED, query, scores);
    for (int64_t i = 0; i < job->total && a->softcap != 0; i++) {
        scores[i] = a->softcap * tanh(scores[i] / a->softcap);
    }
    store_stage(job, NP_SCORES_CAPPED, query, scores);
    bool is_fully_masked = mask_scores(job, query, scores);
    store_stage(job, NP_SCORES_MASKED, query, scores);
    if (is_fully_masked && a->zeroes_masked_rows) {
        memset(scores, 0, (size_t)job->total * sizeof *scores);
    } else {
        np_apply_softmax_in_place(scores, (size_t)job->total);
    }
    store_stage(job, NP_SCORES_NORMALIZED, query, scores);
}

static void compute_attention_weights(void *argument, size_t begin, size_t end, size_t worker)
{
    const attention_job *job = argument;
    double *scores = job->lines + LINES_PER_WORKER * (int64_t)worker * job->line_length;
    for (int64_t query = (int64_t)begin; query < (int64_t)end; query++) {
        np_array_load(job->scores, query * job->total, job->total, scores);
        normalize_scores(job, query, scores);
        np_array_store(job->scores, query * job->total, job->total, scores);
    }
}

static void compute_head(attention_job *job)
{
    const np_attention *a = job->attention;
    gather_head(job, &a->query, job->head, a->key_size, job->queries);
    np_array_multiply(job->workspace,
                      (np_array_product){job->queries, job->keys, job->scores, a->queries,
                                         job->total, a->key_size, true});
    np_run_parallel_ranges(job->workspace->ctx, (size_t)a->queries,
                           (size_t)job->total * COST_PER_SCORE, compute_attention_weights, job);
    np_array_multiply(job->workspace,
                      (np_array_product){job->scores, job->values, job->result, a->queries,
                                         a->value_size, job->total, false});
    for (int64_t query = 0; query < a->queries; query++) {
        np_array_load(job->result, query * a->value_size, a->value_size, job->lines);
        np_array_store(np_get_head_row(&a->y, job->sample, job->head, query), 0, a->value_size,
                       job->lines);
    }
}

nnpar_status np_compute_attention(const np_workspace *workspace, const np_attention *attention)
{
    const np_attention *a = attention;
    attention_job job = {.workspace = workspace, .attention = a, .total = a->past + a->keys};
    job.line_length = NP_MAX(job.total, NP_MAX(a->key_size, a->value_size));
    NP_TRY(np_array_new(workspace, a->queries, a->key_size, &job.queries));
    NP_TRY(np_array_new(workspace, job.total, a->key_size, &job.keys));
    NP_TRY(np_array_new(workspace, job.total, a->value_size, &job.values));
    NP_TRY(np_array_new(workspace, a->queries, job.total, &job.scores));
    NP_TRY(np_array_new(workspace, a->queries, a->value_size, &job.result));
    NP_ARENA_NEW(workspace->ctx, workspace->arena, job.lines,
                 LINES_PER_WORKER * np_get_worker_count(workspace->ctx) * (size_t)job.line_length);
    int64_t group = a->queries > 0 ? a->query_heads / a->key_heads : 0;
    for (job.sample = 0; job.sample < a->batch; job.sample++) {
        for (int64_t key_head = 0; key_head < a->key_heads; key_head++) {
            gather_head(&job, &a->key, key_head, a->key_size, job.keys);
            gather_head(&job, &a->value, key_head, a->value_size, job.values);
            for (job.head = key_head * group; job.head < (key_head + 1) * group; job.head++) {
                compute_head(&job);
            }
        }
    }
    return NNPAR_OK;
}
