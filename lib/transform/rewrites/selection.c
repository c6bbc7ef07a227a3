/* Rewrites a Slice or Gather as a Conv or a pool. */
#include "transform/rewrites/spatial.h"

/* The weights grow with its square. */
static constexpr int64_t max_selected_channel_count = 256;

static bool read_slice(np_rewrite_site *site, const np_slice_params **out)
{
    const np_shape *shape = &site->call.in[0]->shape;
    for (size_t i = 1; i < site->node->input_count; i++) {
        if (site->call.in[i] && !np_get_known_value(site->call.in[i])) {
            return np_site_reject(site, "starts, ends, axes and steps must be constant");
        }
    }
    if (!np_shape_is_known(shape) || np_shape_count_elements(&site->call.out[0].shape) <= 0) {
        return np_site_reject(site, NP_REASON_DYNAMIC_SHAPE);
    }
    *out = site->call.params;
    return true;
}

static bool is_axis_sliced(const np_rewrite_site *site, int axis)
{
    const np_slice_params *slice = site->call.params;
    int64_t length = site->call.in[0]->shape.dims[axis];
    return site->call.out[0].shape.dims[axis] != length || (slice->steps[axis] != 1 && length > 1);
}

static bool selects_only_channels(np_rewrite_site *site)
{
    const np_slice_params *slice;
    if (np_node_is_op(site->node, "Gather")) {
        return *(const int *)site->call.params == 1 && site->call.in[1]->shape.rank == 1 &&
               np_get_known_value(site->call.in[1]);
    }
    bool matches = read_slice(site, &slice);
    for (int axis = 0; matches && axis < site->call.in[0]->shape.rank; axis++) {
        matches = axis == 1 || !is_axis_sliced(site, axis);
    }
    return matches;
}

static int64_t get_source_channel(const np_rewrite_site *site, int64_t channel)
{
    if (np_node_is_op(site->node, "Gather")) {
        int64_t index = np_tensor_get_int(site->call.in[1]->value, (size_t)channel);
        return index < 0 ? index + site->call.in[0]->shape.dims[1] : index;
    }
    const np_slice_params *slice = site->call.params;
    return slice->starts[1] + channel * slice->steps[1];
}

static bool require_image(np_rewrite_site *site)
{
    const np_value_info *x = site->call.in[0];
    return (x->shape.rank >= 3 && x->shape.rank <= 2 + NNPAR_MAX_SPATIAL &&
            np_dtype_is(x->dtype, NP_SINGLE)) ||
           np_site_reject(site, "the input must have 3 to 5 axes of float32 or narrower");
}

bool np_rewrite_reversal_as_conv(np_rewrite_site *site)
{
    const np_shape *x = &site->call.in[0]->shape;
    if (!require_image(site)) {
        return false;
    }
    if (!selects_only_channels(site) || site->call.out[0].shape.dims[1] < 1) {
        return np_site_reject(
            site, "it must select constant channels of a static shape, and nothing else");
    }
    np_shape shape = {x->rank, {site->call.out[0].shape.dims[1], x->dims[1], 1, 1, 1}};
    if (NP_MAX(shape.dims[0], shape.dims[1]) > max_selected_channel_count) {
        return np_site_reject(site, "axis 1 exceeds the limit of 256 channels");
    }
    nnpar_tensor *weights = np_create_zero_constant(site, &shape);
    for (int64_t channel = 0; weights && channel < shape.dims[0]; channel++) {
        int64_t source = get_source_channel(site, channel);
        if (source < 0 || source >= shape.dims[1]) {
            return np_site_reject(site, "an index is out of range");
        }
        np_tensor_set_double(weights, (size_t)(channel * shape.dims[1] + source), 1);
    }
    if (!weights) {
        return false;
    }
    np_window point = np_make_unit_window(x->rank - 2, 0);
    const char *name = np_add_constant(site->rw, site->stem, weights);
    return np_site_set_result(
        site, np_emit_conv(site, "Conv", np_site_get_input(site, 0), &point, 1, name, nullptr)
                  ->outputs[0]);
}

bool np_rewrite_slice_as_pool(np_rewrite_site *site)
{
    const np_slice_params *slice;
    const np_shape *in = &site->call.in[0]->shape;
    int64_t steps[NNPAR_MAX_RANK] = {};
    bool has_step = false;
    if (!require_image(site) || !read_slice(site, &slice)) {
        return false;
    }
    const char *x = np_site_get_input(site, 0);
    for (int axis = 0; axis < in->rank; axis++) {
        int64_t count = site->call.out[0].shape.dims[axis];
        steps[axis] = count > 1 ? slice->steps[axis] : 1;
        if (steps[axis] < 1 || (axis < 2 && steps[axis] > 1)) {
            return np_site_reject(site,
                                  "only a spatial axis may have a step, and it must be positive");
        }
        has_step = has_step || steps[axis] > 1;
        int64_t end = NP_MIN(slice->starts[axis] + count * steps[axis], in->dims[axis]);
        if (slice->starts[axis] > 0 || end < in->dims[axis]) {
            x = np_emit_slice(site, x, axis, slice->starts[axis], end, 1);
        }
    }
    return has_step
               ? np_site_set_result(site, np_emit_subsampling(site, x, in->rank - 2, &steps[2]))
               : np_site_reject(site, "it has no step above 1");
}
