/* Rewrites of Gemm, and of a MatMul of two matrices. */
#include "transform/rewrites/node_builders.h"

typedef struct {
    const nnpar_tensor *weights; /* NULL unless constant */
    bool outputs_first;          /* on the weights' axis 0 */
    bool transposes_input;
    int64_t inputs;
    int64_t outputs;
    double alpha;
    double beta;
    bool has_plain_bias; /* absent, or a constant shared by all rows */
} matrix_product;

static bool read_product(np_rewrite_site *site, matrix_product *p)
{
    const np_call *call = &site->call;
    const np_shape *weights = &call->in[1]->shape;
    if (call->in[0]->shape.rank != 2 || weights->rank != 2 || !np_shape_is_known(weights) ||
        !np_dtype_is(call->in[0]->dtype, NP_FLOATING)) {
        return np_site_reject(
            site, "the inputs must be floating-point matrices, with weights of a static shape");
    }
    bool outputs_first = np_get_int_attribute(call, "transB", 0) != 0;
    const nnpar_tensor *bias = np_get_editable_constant(site, 2);
    *p = (matrix_product){np_get_editable_constant(site, 1),
                          outputs_first,
                          np_get_int_attribute(call, "transA", 0) != 0,
                          weights->dims[outputs_first],
                          weights->dims[!outputs_first],
                          np_get_float_attribute(call, "alpha", 1),
                          np_get_float_attribute(call, "beta", 1),
                          !np_site_get_input(site, 2) ||
                              (bias && (bias->shape.rank < 2 || bias->shape.dims[0] == 1))};
    return true;
}

/* Adds weights * alpha, with the output axis first or last. */
static const char *add_weights(np_rewrite_site *site, const matrix_product *p,
                               const np_shape *shape, bool outputs_first)
{
    nnpar_tensor *weights = np_rewriter_create_tensor(site->rw, site->call.in[0]->dtype, shape);
    size_t rows = (size_t)(outputs_first ? p->outputs : p->inputs);
    size_t columns = (size_t)(outputs_first ? p->inputs : p->outputs);
    for (size_t i = 0; weights && i < weights->count; i++) {
        size_t from = outputs_first == p->outputs_first ? i : i % columns * rows + i / columns;
        np_tensor_set_double(weights, i, p->alpha * np_tensor_get_double(p->weights, from));
    }
    return np_add_constant(site->rw, site->stem, weights);
}

static const char *add_bias(np_rewrite_site *site, const matrix_product *p)
{
    const nnpar_tensor *source_bias =
        p->has_plain_bias ? np_get_editable_constant(site, 2) : nullptr;
    nnpar_tensor *bias =
        np_rewriter_create_tensor(site->rw, site->call.in[0]->dtype, &(np_shape){1, {p->outputs}});
    for (size_t i = 0; bias && i < bias->count; i++) {
        np_tensor_set_double(
            bias, i,
            source_bias ? p->beta * np_tensor_get_double(source_bias, i % source_bias->count) : 0);
    }
    return np_add_constant(site->rw, site->stem, bias);
}

static bool set_result_with_bias(np_rewrite_site *site, const matrix_product *p, const char *y)
{
    np_site_waive_preconditions(site, p->alpha == 1 && p->beta == 1);
    if (!p->has_plain_bias) {
        const char *bias = np_emit_scale(site, np_site_get_input(site, 2), p->beta);
        y = NP_EMIT_NODE(site, "Add", y, bias);
    }
    return np_site_set_result(site, y);
}

/* Returns the image that was flattened into the rows of the input, or NULL. */
static const nnpar_value *find_flattened_image(const np_rewrite_site *site, const matrix_product *p)
{
    const nnpar_node *producer = site->node->inputs[0]->producer;
    if (p->transposes_input ||
        !(np_node_is_op(producer, "Flatten") || np_node_is_op(producer, "Reshape"))) {
        return nullptr;
    }
    const np_shape *shape = &site->analysis->values[producer->inputs[0]->index].shape;
    return shape->rank == 4 && np_shape_multiply_dims(shape, 1, 4) == p->inputs
               ? producer->inputs[0]
               : nullptr;
}

bool np_rewrite_gemm_as_conv(np_rewrite_site *site)
{
    matrix_product p;
    if (!read_product(site, &p)) {
        return false;
    }
    if (!p.weights || p.weights->count == 0 || !np_dtype_is(site->call.in[0]->dtype, NP_SINGLE)) {
        return np_site_reject(site, "its weights are not constants of float32 or narrower");
    }
    const nnpar_value *image = find_flattened_image(site, &p);
    np_shape shape = {4, {site->call.out[0].shape.dims[0], p.inputs, 1, 1}};
    const char *x;
    if (image) {
        shape = site->analysis->values[image->index].shape;
        x = image->name;
    } else {
        x = np_emit_axis_swap(site, np_site_get_input(site, 0), 2, 0, p.transposes_input);
        x = np_emit_reshape(site, x, &shape, 1);
    }
    shape.dims[0] = p.outputs;
    const char *weights = add_weights(site, &p, &shape, true);
    np_pending_node *conv =
        NP_ADD_NODE(site->rw, "Conv", site->stem, x, weights, add_bias(site, &p));
    np_set_ints_attribute(site->rw, conv, "kernel_shape", &shape.dims[2], 2);
    return set_result_with_bias(site, &p, np_emit_flatten(site, conv->outputs[0]));
}

bool np_rewrite_gemm_plain_weights(np_rewrite_site *site)
{
    matrix_product p;
    if (!read_product(site, &p)) {
        return false;
    }
    const np_value_info *bias = site->call.in[2];
    if (!p.outputs_first && !p.transposes_input && p.alpha == 1 && p.beta == 1 &&
        p.has_plain_bias &&
        (!bias || np_are_shapes_equal(&bias->shape, &(np_shape){1, {p.outputs}}))) {
        return np_site_reject(site,
                              "it already has no transposition or scaling, and a 1-D bias or none");
    }
    const char *x = np_emit_axis_swap(site, np_site_get_input(site, 0), 2, 0, p.transposes_input);
    const char *weights =
        p.weights
            ? add_weights(site, &p, &(np_shape){2, {p.inputs, p.outputs}}, false)
            : np_emit_scale(
                  site, np_emit_axis_swap(site, np_site_get_input(site, 1), 2, 0, p.outputs_first),
                  p.alpha);
    return set_result_with_bias(site, &p,
                                NP_EMIT_NODE(site, "Gemm", x, weights, add_bias(site, &p)));
}
