/* Implements GroupedMatMul: multiplies each row by the weight matrices that its indices select. */
#include "ops/token_operands.h"

enum {
    INPUT_WEIGHTS = 1,
    INPUT_INDICES,
    INPUT_BIAS
};

typedef struct {
    int64_t group_count;
    int64_t k;
    int64_t n;
    bool b_transposed;
} grouped_params;

static nnpar_status infer_grouped_matmul(np_call *call)
{
    grouped_params *params = call->params;
    NP_TRY(np_require_rank(call, 0, 2, 2));
    NP_TRY(np_require_rank(call, INPUT_WEIGHTS, 3, 3));
    NP_TRY(np_require_rank(call, INPUT_INDICES, 2, 2));
    NP_TRY(np_require_type(call, INPUT_INDICES, NP_SIGNED));
    const int64_t *weights = call->in[INPUT_WEIGHTS]->shape.dims;
    const int64_t *indices = call->in[INPUT_INDICES]->shape.dims;
    bool transposed = np_get_int_attribute(call, "transB", 0) != 0;
    *params =
        (grouped_params){weights[0], weights[1 + transposed], weights[2 - transposed], transposed};
    NP_TRY(np_require_shape(call, 0, (np_shape){2, {indices[0], params->k}}));
    int64_t row_count = np_dim_is_known(indices[0]) ? indices[0] : call->in[0]->shape.dims[0];
    call->out[0].shape = (np_shape){3, {row_count, indices[1], params->n}};
    return np_require_shape(call, INPUT_BIAS, (np_shape){2, {params->group_count, params->n}});
}

/* The elements of group_indices, as one linked list for each group. */
typedef struct {
    int64_t count;
    size_t first;
} group_list;

static nnpar_status link_selections(np_call *call, group_list *groups, size_t *next)
{
    const grouped_params *params = call->params;
    const nnpar_tensor *indices = call->x[INPUT_INDICES];
    for (size_t i = indices->count; i-- > 0;) {
        int64_t group = np_tensor_get_int(indices, i);
        if (group < 0 || group >= params->group_count) {
            return NP_MALFORMED(call, "group_indices contains %lld; expected an index in [0, %lld)",
                                (long long)group, (long long)params->group_count);
        }
        next[i] = groups[group].first;
        groups[group] = (group_list){groups[group].count + 1, i};
    }
    return NNPAR_OK;
}

typedef struct {
    np_workspace workspace;
    size_t *next;
    np_array rows;     /* the input rows of one group */
    np_array products; /* the output rows of one group */
    double *row;
    double *bias;
} grouped_job;

/* Gathers the group's rows into one matrix product. */
static void multiply_group(const np_call *call, const grouped_job *job, int64_t group,
                           group_list list)
{
    const grouped_params *params = call->params;
    int64_t k = params->k;
    int64_t n = params->n;
    int64_t selection_count = call->y[0]->shape.dims[1];
    size_t selection = list.first;
    for (int64_t i = 0; i < list.count; i++, selection = job->next[selection]) {
        np_array_load(np_array_wrap_tensor(call->x[0]), (int64_t)selection / selection_count * k, k,
                      job->row);
        np_array_store(job->rows, i * k, k, job->row);
    }
    np_array weights =
        np_array_advance(np_array_wrap_tensor(call->x[INPUT_WEIGHTS]), group * k * n);
    np_array_multiply(&job->workspace, (np_array_product){job->rows, weights, job->products,
                                                          list.count, n, k, params->b_transposed});
    np_array_load(np_array_wrap_tensor(call->x[INPUT_BIAS]), group * n, n, job->bias);
    selection = list.first;
    for (int64_t i = 0; i < list.count; i++, selection = job->next[selection]) {
        np_array_load(job->products, i * n, n, job->row);
        for (int64_t j = 0; j < n; j++) {
            job->row[j] += job->bias[j];
        }
        np_array_store(np_array_wrap_tensor(call->y[0]), (int64_t)selection * n, n, job->row);
    }
}

static nnpar_status run_grouped_matmul(np_call *call)
{
    const grouped_params *params = call->params;
    if (call->y[0]->count == 0) {
        return NNPAR_OK;
    }
    grouped_job job = {np_call_get_workspace(call)};
    group_list *groups;
    NP_CALL_NEW(call, groups, (size_t)params->group_count);
    NP_CALL_NEW(call, job.next, call->x[INPUT_INDICES]->count);
    NP_TRY(link_selections(call, groups, job.next));
    int64_t max_row_count = 0;
    for (int64_t group = 0; group < params->group_count; group++) {
        max_row_count = NP_MAX(max_row_count, groups[group].count);
    }
    NP_TRY(np_array_new(&job.workspace, max_row_count, params->k, &job.rows));
    NP_TRY(np_array_new(&job.workspace, max_row_count, params->n, &job.products));
    NP_CALL_NEW(call, job.row, (size_t)NP_MAX(params->k, params->n));
    NP_CALL_NEW(call, job.bias, (size_t)params->n);
    for (int64_t group = 0; group < params->group_count; group++) {
        if (groups[group].count > 0) {
            multiply_group(call, &job, group, groups[group]);
        }
    }
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"GroupedMatMul", 3, 4, NP_FLOATING, "transB:i", nullptr, infer_grouped_matmul,
     run_grouped_matmul, sizeof(grouped_params), .same_type = 1 << INPUT_WEIGHTS | 1 << INPUT_BIAS,
     .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(grouped_matmul, ops);
