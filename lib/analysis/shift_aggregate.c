/* Matches the nodes of one RESA shift-and-aggregate step. */
#include "analysis/shift_aggregate.h"

#include "ops/params.h"

typedef struct {
    const np_analysis *analysis;
    np_executor *executor;
    np_shift_aggregate *match;
    const np_shape *shape; /* of x, and of every tensor in the chain but the slices */
    int first_spatial;
} matcher;

static const np_value_info *get_value_info(const matcher *m, const nnpar_value *value)
{
    return &m->analysis->values[value->index];
}

/* Appends the producer of `value` to the chain if it is an `op_type` and `value` has one consumer.
 */
static const nnpar_node *match_producer(const matcher *m, const nnpar_value *value,
                                        const char *op_type)
{
    const nnpar_node *node = value->producer;
    if (!np_node_is_op_in_any_layout(node, op_type) || !m->analysis->nodes[node->index].op ||
        !np_get_sole_consumer(value)) {
        return nullptr;
    }
    m->match->chain[m->match->chain_length++] = node;
    return node;
}

static const nnpar_node *match_full_size_producer(const matcher *m, const nnpar_value *value,
                                                  const char *op_type)
{
    return np_are_shapes_equal(&get_value_info(m, value)->shape, m->shape)
               ? match_producer(m, value, op_type)
               : nullptr;
}

static nnpar_status prepare_call(const matcher *m, const nnpar_node *node, np_call *call)
{
    return np_analysis_prepare(m->analysis, m->executor, node, m->analysis->nodes[node->index].op,
                               call);
}

/* Skips a multiplication by a scalar constant, if present. */
static const nnpar_value *skip_scaling(const matcher *m, const nnpar_value *value)
{
    m->match->alpha = 1;
    const nnpar_node *mul = match_full_size_producer(m, value, "Mul");
    for (size_t side = 0; mul && side < 2; side++) {
        const nnpar_tensor *factor = np_get_known_value(get_value_info(m, mul->inputs[side]));
        if (factor && factor->count == 1) {
            m->match->alpha = (float)np_tensor_get_double(factor, 0);
            return mul->inputs[1 - side];
        }
    }
    return value;
}

static bool accept_roll(const matcher *m, int axis, int64_t shift)
{
    int spatial = axis - m->first_spatial;
    m->match->spatial_axis = (size_t)spatial;
    m->match->shift = shift;
    return spatial >= 0 && spatial < m->shape->rank - 2;
}

static nnpar_status match_gather(const matcher *m, const nnpar_node *gather, bool *found)
{
    const nnpar_tensor *indices = np_get_known_value(get_value_info(m, gather->inputs[1]));
    if (gather->inputs[0] != m->match->source || !indices || indices->shape.rank != 1 ||
        indices->count == 0) {
        return NNPAR_OK;
    }
    np_call call;
    NP_TRY(prepare_call(m, gather, &call));
    int64_t length = (int64_t)indices->count;
    int64_t shift = np_tensor_get_int(indices, 0) % length + length;
    for (int64_t i = 0; i < length; i++) {
        int64_t index = np_tensor_get_int(indices, (size_t)i);
        if (index != (i + shift) % length && index != (i + shift) % length - length) {
            return NNPAR_OK;
        }
    }
    *found = accept_roll(m, *(const int *)call.params, shift % length);
    return NNPAR_OK;
}

/* Sets `range` to the indices that a Concat input slices from x; empty if it is not such a Slice.
 */
static nnpar_status match_slice(const matcher *m, const nnpar_value *part, int axis, np_span *range)
{
    const nnpar_node *slice = np_shape_is_known(&get_value_info(m, part)->shape)
                                  ? match_producer(m, part, "Slice")
                                  : nullptr;
    *range = (np_span){0, 0};
    if (!slice || slice->inputs[0] != m->match->source) {
        return NNPAR_OK;
    }
    np_call call;
    NP_TRY(prepare_call(m, slice, &call));
    const np_slice_params *params = call.params;
    for (int i = 0; i < m->shape->rank; i++) {
        if (params->steps[i] != 1) {
            return NNPAR_OK;
        }
    }
    *range = (np_span){params->starts[axis], params->starts[axis] + params->shape.dims[axis]};
    return NNPAR_OK;
}

static nnpar_status match_concat(const matcher *m, const nnpar_node *concat, bool *found)
{
    if (concat->input_count != 2) {
        return NNPAR_OK;
    }
    np_call call;
    NP_TRY(prepare_call(m, concat, &call));
    int axis = *(const int *)call.params;
    np_span tail;
    np_span head;
    NP_TRY(match_slice(m, concat->inputs[0], axis, &tail));
    NP_TRY(match_slice(m, concat->inputs[1], axis, &head));
    bool rolls = tail.end == m->shape->dims[axis] && head.begin == 0 && head.end == tail.begin &&
                 head.end > 0;
    *found = rolls && accept_roll(m, axis, tail.begin);
    return NNPAR_OK;
}

static nnpar_status match_branch(matcher *m, const nnpar_value *branch)
{
    const nnpar_node *relu = match_full_size_producer(m, skip_scaling(m, branch), "Relu");
    const nnpar_node *conv = relu ? match_full_size_producer(m, relu->inputs[0], "Conv") : nullptr;
    if (!conv) {
        return NNPAR_OK;
    }
    m->first_spatial = np_is_channels_last(conv) ? 1 : 2;
    const nnpar_node *gather = match_full_size_producer(m, conv->inputs[0], "Gather");
    const nnpar_node *concat = match_full_size_producer(m, conv->inputs[0], "Concat");
    bool found = false;
    if (gather) {
        NP_TRY(match_gather(m, gather, &found));
    } else if (concat) {
        NP_TRY(match_concat(m, concat, &found));
    }
    m->match->conv = found ? conv : nullptr;
    return NNPAR_OK;
}

nnpar_status np_match_shift_aggregate(const np_analysis *analysis, np_executor *executor,
                                      const nnpar_node *add, np_shift_aggregate *match)
{
    match->conv = nullptr;
    bool is_add = np_node_is_op(add, "Add") && analysis->nodes[add->index].op;
    for (size_t side = 0; is_add && side < 2 && !match->conv; side++) {
        *match =
            (np_shift_aggregate){.source = add->inputs[side], .chain = {add}, .chain_length = 1};
        matcher m = {analysis, executor, match, &analysis->values[match->source->index].shape};
        if (np_shape_is_known(m.shape)) {
            NP_TRY(match_branch(&m, add->inputs[1 - side]));
        }
    }
    return NNPAR_OK;
}
