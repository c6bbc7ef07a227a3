/* Implements the random operators. A node draws the same values in every run, from its name and its
 * `seed`; no other engine draws those, so a comparison takes them from the dump. */
#include "ops/tensor/random.h"

#include "core/cancel.h"
#include "core/loop_cancel.h"
#include "core/random.h"
#include "ops/operands.h"

#include <math.h>
#include <string.h>
#include <zlib.h>

static nnpar_status begin_drawing(np_call *call, uint64_t *state)
{
    if (call->ctx->node_depth > 1) {
        return NP_UNSUPPORTED(call, "a random operator in a subgraph is not supported, because a "
                                    "dump cannot hold its values; expected it in the main graph");
    }
    const nnpar_value *output = np_node_get_first_output(call->node);
    const char *name = *call->node->name || !output ? call->node->name : output->name;
    float seed = np_get_float_attribute(call, "seed", 0);
    uint32_t seed_bits;
    memcpy(&seed_bits, &seed, sizeof seed_bits);
    *state = (uint64_t)seed_bits << 32 | crc32_z(0, (const Bytef *)name, strlen(name));
    return NNPAR_OK;
}

static nnpar_status infer_random(np_call *call)
{
    bool has_input = call->node->input_count > 0;
    NP_TRY(np_read_dtype_attribute(call, "dtype", has_input ? call->in[0]->dtype : NNPAR_FLOAT32,
                                   &call->out[0].dtype));
    if (!np_dtype_is(call->out[0].dtype, NP_FLOATING) && strcmp(call->op->type, "Bernoulli") != 0) {
        return NP_MALFORMED(call, "the output has the dtype %s, expected a floating-point dtype",
                            nnpar_dtype_name(call->out[0].dtype));
    }
    if (has_input) {
        return NNPAR_OK;
    }
    np_list shape;
    NP_TRY(np_read_required_list(call, "shape", NP_NO_INPUT, &shape));
    return np_list_to_shape(call, &shape, &call->out[0].shape);
}

static nnpar_status run_normal(np_call *call)
{
    uint64_t state;
    NP_TRY(begin_drawing(call, &state));
    np_distribution normal = np_get_distribution(call->node);
    for (size_t i = 0; i < call->y[0]->count && !np_is_loop_aborted(call->ctx, (int64_t)i); i++) {
        double radius = sqrt(-2 * log1p(-np_draw_uniform(&state))); /* Box-Muller */
        np_tensor_set_double(call->y[0], i,
                             normal.mean + normal.deviation * radius *
                                               cos(2 * M_PI * np_draw_uniform(&state)));
    }
    return NNPAR_OK;
}

static nnpar_status run_uniform(np_call *call)
{
    uint64_t state;
    NP_TRY(begin_drawing(call, &state));
    np_distribution uniform = np_get_distribution(call->node);
    for (size_t i = 0; i < call->y[0]->count && !np_is_loop_aborted(call->ctx, (int64_t)i); i++) {
        np_tensor_set_double(call->y[0], i,
                             uniform.min + (uniform.max - uniform.min) * np_draw_uniform(&state));
    }
    return NNPAR_OK;
}

static nnpar_status run_bernoulli(np_call *call)
{
    uint64_t state;
    NP_TRY(begin_drawing(call, &state));
    for (size_t i = 0; i < call->y[0]->count && !np_is_loop_aborted(call->ctx, (int64_t)i); i++) {
        np_tensor_set_int(call->y[0], i,
                          np_draw_uniform(&state) < np_tensor_get_double(call->x[0], i));
    }
    return NNPAR_OK;
}

static nnpar_status infer_multinomial(np_call *call)
{
    const np_shape *shape = &call->in[0]->shape;
    int64_t sample_size = np_get_int_attribute(call, "sample_size", 1);
    NP_TRY(np_read_dtype_attribute(call, "dtype", NNPAR_INT32, &call->out[0].dtype));
    if (shape->rank != 2 || shape->dims[1] == 0 || sample_size < 0 || sample_size > NP_MAX_DIM) {
        return NP_MALFORMED(call,
                            "got an input of %s and sample_size=%lld; expected [batch, classes] "
                            "and a non-negative size",
                            NP_SHAPE_TEXT(shape), (long long)sample_size);
    }
    call->out[0].shape = (np_shape){2, {shape->dims[0], sample_size}};
    return NNPAR_OK;
}

/* The maximum of the logits plus Gumbel noise has the distribution of their softmax. */
static nnpar_status run_multinomial(np_call *call)
{
    uint64_t state;
    NP_TRY(begin_drawing(call, &state));
    size_t class_count = (size_t)call->x[0]->shape.dims[1];
    size_t sample_size = (size_t)call->y[0]->shape.dims[1];
    for (size_t i = 0; i < call->y[0]->count && !np_is_kernel_aborted(call->ctx); i++) {
        double highest = -INFINITY;
        size_t drawn = 0;
        for (size_t c = 0; c < class_count; c++) {
            double score = np_tensor_get_double(call->x[0], i / sample_size * class_count + c) -
                           log(-log(np_draw_uniform(&state)));
            drawn = score > highest ? c : drawn;
            highest = fmax(highest, score);
        }
        np_tensor_set_int(call->y[0], i, (int64_t)drawn);
    }
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"RandomNormal", 0, 0, 0, "dtype:i mean:f scale:f seed:f shape:I", nullptr, infer_random,
     run_normal, 0, NP_OPAQUE, .range_rule = NP_RANGE_UNRESTRICTED},
    {"RandomNormalLike", 1, 1, NP_ANY_TYPE, "dtype:i mean:f scale:f seed:f", nullptr, infer_random,
     run_normal, 0, NP_OPAQUE, .range_rule = NP_RANGE_UNRESTRICTED},
    {"RandomUniform", 0, 0, 0, "dtype:i high:f low:f seed:f shape:I", nullptr, infer_random,
     run_uniform, 0, NP_OPAQUE, .range_rule = NP_RANGE_UNRESTRICTED},
    {"RandomUniformLike", 1, 1, NP_ANY_TYPE, "dtype:i high:f low:f seed:f", nullptr, infer_random,
     run_uniform, 0, NP_OPAQUE, .range_rule = NP_RANGE_UNRESTRICTED},
    {"Bernoulli", 1, 1, NP_FLOATING, "dtype:i seed:f", nullptr, infer_random, run_bernoulli, 0,
     NP_OPAQUE, .range_rule = NP_RANGE_UNRESTRICTED},
    {"Multinomial", 1, 1, NP_FLOATING, "dtype:i sample_size:i seed:f", nullptr, infer_multinomial,
     run_multinomial, 0, NP_OPAQUE, .range_rule = NP_RANGE_UNRESTRICTED},
};

NP_DEFINE_FAMILY(random, ops);

bool np_is_random_node(const nnpar_node *node)
{
    for (size_t i = 0; node && i < NP_COUNT(ops); i++) {
        if (np_node_is_op(node, ops[i].type)) {
            return true;
        }
    }
    return false;
}

static double get_float(const nnpar_node *node, const char *name, double default_value)
{
    const nnpar_attribute *attribute = nnpar_node_find_attribute(node, name);
    return attribute && attribute->type == NNPAR_ATTRIBUTE_FLOAT ? attribute->floats[0]
                                                                 : default_value;
}

np_distribution np_get_distribution(const nnpar_node *node)
{
    if (strstr(node->op_type, "Normal")) {
        return (np_distribution){get_float(node, "mean", 0), fabs(get_float(node, "scale", 1)),
                                 -INFINITY, INFINITY};
    }
    if (strstr(node->op_type, "Uniform")) {
        double low = get_float(node, "low", 0);
        double high = get_float(node, "high", 1);
        return (np_distribution){(low + high) / 2, fabs(high - low) / sqrt(12), fmin(low, high),
                                 fmax(low, high)};
    }
    return (np_distribution){NAN, NAN, 0, np_node_is_op(node, "Bernoulli") ? 1 : INFINITY};
}
