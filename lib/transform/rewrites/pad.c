/* Rewrites Pad, in any mode, as Slices and Concats. */
#include "transform/rewrites/spatial.h"

static constexpr int expand_opset = 8;

/* Emits `count` padding positions, starting at `first`, that are copied from `x`. */
static const char *emit_copied_border(np_rewrite_site *site, const char *x, int axis,
                                      int64_t length, int64_t first, int64_t count)
{
    const np_pad_params *params = site->call.params;
    int64_t positions[NP_MAX_SLICES];
    for (int64_t i = 0; i < count; i++) {
        positions[i] = np_get_pad_source_index(params->mode, first + i, length);
    }
    return np_emit_gather_as_slices(site, x, axis, length, positions, count);
}

/* Emits a constant block. If another axis is dynamic, it is expanded to the shape of a slice of
 * `x`. */
static const char *emit_constant_border(np_rewrite_site *site, const char *x, int axis,
                                        np_shape shape, int64_t count)
{
    np_rewriter *rw = site->rw;
    const np_pad_params *params = site->call.params;
    shape.dims[axis] = count;
    bool is_fixed = np_shape_is_known(&shape);
    for (int i = 0; i < shape.rank && !is_fixed && rw->opset >= expand_opset; i++) {
        shape.dims[i] = i == axis ? count : 1;
    }
    nnpar_tensor *block = np_create_zero_constant(site, &shape);
    if (!block) {
        return nullptr;
    }
    for (size_t i = 0; i < block->count; i++) {
        np_convert_elements(np_get_compute_dtype(block->dtype), &params->fill, block->dtype,
                            (char *)block->data + i * nnpar_dtype_size(block->dtype), 1);
    }
    const char *name = np_add_constant(rw, site->stem, block);
    if (is_fixed) {
        return name;
    }
    np_pending_node *shape_node =
        NP_ADD_NODE(rw, "Shape", site->stem, np_emit_slice(site, x, axis, 0, 1, 1));
    return NP_EMIT_NODE(site, "Expand", name, shape_node->outputs[0]);
}

static const char *emit_border(np_rewrite_site *site, const char *x, int axis,
                               const np_shape *shape, int64_t first, int64_t count)
{
    const np_pad_params *params = site->call.params;
    return params->mode == NP_PAD_CONSTANT
               ? emit_constant_border(site, x, axis, *shape, count)
               : emit_copied_border(site, x, axis, shape->dims[axis], first, count);
}

static const char *pad_axis(np_rewrite_site *site, const char *x, int axis, np_shape *shape)
{
    const np_pad_params *params = site->call.params;
    int64_t before = params->begin[axis];
    int64_t after = params->end[axis];
    int64_t first = NP_MAX(-before, 0);
    int64_t kept = shape->dims[axis] - first + NP_MIN(after, 0);
    if (kept <= 0 || NP_MAX(before, after) > NP_MAX_SLICES) {
        np_site_reject(site, np_dim_is_known(shape->dims[axis])
                                 ? "the pads crop an entire axis or exceed the Slice limit"
                                 : NP_REASON_DYNAMIC_SHAPE);
        return nullptr;
    }
    x = kept < shape->dims[axis] ? np_emit_slice(site, x, axis, first, first + kept, 1) : x;
    shape->dims[axis] = kept;
    const char *parts[] = {before > 0 ? emit_border(site, x, axis, shape, -before, before) : x, x,
                           after > 0 ? emit_border(site, x, axis, shape, kept, after) : x};
    shape->dims[axis] = site->call.out[0].shape.dims[axis];
    size_t count = 1 + (size_t)(before > 0) + (size_t)(after > 0);
    return parts[0] && parts[2] ? np_emit_concat(site, parts + (before <= 0), count, axis)
                                : nullptr;
}

bool np_rewrite_pad_as_concat(np_rewrite_site *site)
{
    const np_pad_params *params = site->call.params;
    np_shape shape = site->call.in[0]->shape;
    const char *x = np_site_get_input(site, 0);
    for (size_t i = 1; i < site->node->input_count; i++) {
        if (site->call.in[i] && !np_get_known_value(site->call.in[i])) {
            return np_site_reject(site, "inputs pads, constant_value and axes must be constant");
        }
    }
    for (int axis = 0; x && axis < shape.rank; axis++) {
        if (params->begin[axis] != 0 || params->end[axis] != 0) {
            x = pad_axis(site, x, axis, &shape);
        }
    }
    return x && np_site_set_result(site, x);
}
