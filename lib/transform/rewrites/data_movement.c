/* Rewrites data movement operators, mostly into Slice and Concat. */
#include "ops/params.h"
#include "transform/rewrites/node_builders.h"

static constexpr int max_slices = 512;
static constexpr int max_concat_inputs = 16;

typedef struct {
    int64_t start;
    int64_t length;
} index_run;

/* Returns a skip reason or NULL. On a dynamic axis, negative indices stay negative and no run
 * crosses from -1 to 0. */
static const char *find_runs(np_rewrite_site *site, index_run *runs, size_t *count)
{
    const nnpar_tensor *indices = np_get_known_value(site->call.in[1]);
    int64_t length = site->call.in[0]->shape.dims[*(const int *)site->call.params];
    int64_t bound = np_dim_is_known(length) ? length : NP_MAX_DIM;
    if (!indices || indices->count == 0) {
        return indices ? "input indices is empty" : "its indices are not constant";
    }
    for (size_t i = 0; i < indices->count; i++) {
        int64_t index = np_tensor_get_int(indices, i);
        if (index < -bound || index >= bound) {
            return "an index is out of range";
        }
        index += index < 0 && np_dim_is_known(length) ? length : 0;
        if (*count > 0 && index != 0 && index == runs[*count - 1].start + runs[*count - 1].length) {
            runs[*count - 1].length++;
        } else if (*count < max_slices) {
            runs[(*count)++] = (index_run){index, 1};
        } else {
            return "input indices would require too many Slices";
        }
    }
    return nullptr;
}

static bool gather_runs(np_rewrite_site *site, size_t max_runs)
{
    index_run runs[max_slices];
    const char *parts[max_slices];
    size_t count = 0;
    int axis = *(const int *)site->call.params;
    const char *skip_reason = find_runs(site, runs, &count);
    if (skip_reason || count > max_runs) {
        return np_site_reject(site,
                              skip_reason ? skip_reason : "input indices is not a cyclic shift");
    }
    for (size_t i = 0; i < count; i++) {
        int64_t end = runs[i].start + runs[i].length;
        parts[i] = np_emit_slice(site, np_site_get_input(site, 0), axis, runs[i].start,
                                 end == 0 ? INT64_MAX : end, 1);
    }
    const char *y = np_emit_concat(site, parts, count, axis);
    return site->call.in[1]->shape.rank == 1 ? np_site_set_result(site, y)
                                             : np_set_reshaped_result(site, y, axis);
}

bool np_rewrite_roll_as_slices(np_rewrite_site *site)
{
    return gather_runs(site, 2);
}

bool np_rewrite_gather_as_slices(np_rewrite_site *site)
{
    return gather_runs(site, max_slices);
}

static const char *emit_repeats(np_rewrite_site *site, const char *x, int axis,
                                int64_t repeat_count)
{
    const char *parts[max_concat_inputs];
    for (size_t i = 0; i < max_concat_inputs; i++) {
        parts[i] = x;
    }
    if (repeat_count <= max_concat_inputs) {
        return np_emit_concat(site, parts, (size_t)repeat_count, axis);
    }
    const char *block = np_emit_concat(site, parts, max_concat_inputs, axis);
    parts[0] = emit_repeats(site, block, axis, repeat_count / max_concat_inputs);
    return np_emit_concat(site, parts, (size_t)(repeat_count % max_concat_inputs) + 1, axis);
}

static bool set_repeated_result(np_rewrite_site *site, const char *x, const int64_t *repeat_counts,
                                int rank)
{
    for (int axis = rank; x && axis-- > 0;) {
        if (repeat_counts[axis] < 1) {
            return np_site_reject(site, "its result is empty");
        }
        x = emit_repeats(site, x, axis, repeat_counts[axis]);
    }
    return np_set_result_or_reject(site, x);
}

static bool reject_dynamic_repeats(np_rewrite_site *site)
{
    return np_site_reject(
        site, site->call.in[1]->origin == NP_FROM_DATA
                  ? "the repeat count is data-dependent; end the model before it"
                  : "the repeat count depends on a dynamic dimension; fix the input's shape first");
}

bool np_rewrite_tile_as_concat(np_rewrite_site *site)
{
    np_list repeats;
    if (!np_rewriter_check(site->rw, np_read_required_list(&site->call, nullptr, 1, &repeats))) {
        return false;
    }
    return repeats.unknown ? reject_dynamic_repeats(site)
                           : set_repeated_result(site, np_site_get_input(site, 0), repeats.ints,
                                                 (int)repeats.count);
}

bool np_rewrite_expand_as_concat(np_rewrite_site *site)
{
    np_list requested;
    const np_shape *input_shape = &site->call.in[0]->shape;
    if (!np_rewriter_check(site->rw, np_read_required_list(&site->call, nullptr, 1, &requested)) ||
        !requested.has_known_length) {
        return reject_dynamic_repeats(site);
    }
    np_shape shape = {NP_MAX(input_shape->rank, (int)requested.count)};
    int64_t repeat_counts[NNPAR_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        int from = axis - shape.rank + input_shape->rank;
        int index = axis - shape.rank + (int)requested.count;
        int64_t input_dim = from < 0 ? 1 : input_shape->dims[from];
        int64_t requested_dim = index < 0
                                    ? 1
                                    : requested.unknowns[index] +
                                          (requested.unknowns[index] ? 0 : requested.ints[index]);
        bool is_unchanged = input_dim > 1 || requested_dim == 1 ||
                            (input_dim == requested_dim && np_dim_get_symbol(input_dim) != 0);
        if (!is_unchanged && !(input_dim == 1 && np_dim_is_known(requested_dim))) {
            return reject_dynamic_repeats(site);
        }
        shape.dims[axis] = input_dim;
        repeat_counts[axis] = is_unchanged ? 1 : requested_dim;
    }
    const char *x = np_site_get_input(site, 0);
    return set_repeated_result(
        site, shape.rank > input_shape->rank ? np_emit_reshape(site, x, &shape, 0) : x,
        repeat_counts, shape.rank);
}

bool np_rewrite_slice_per_axis(np_rewrite_site *site)
{
    static const char *const names[] = {"starts", "ends", "axes", nullptr};
    np_list lists[NP_COUNT(names)];
    int axes[NNPAR_MAX_RANK];
    for (size_t i = 0; i < NP_COUNT(names); i++) {
        if (!np_rewriter_check(
                site->rw, np_read_list_operand(&site->call, names[i], (int)i + 1, &lists[i])) ||
            lists[i].unknown) {
            return np_site_reject(site, "starts, ends, axes and steps must be constant");
        }
    }
    if (lists[0].count < 2 ||
        !np_rewriter_check(site->rw,
                           np_list_resolve_axes(&site->call, &lists[2], lists[0].count, axes))) {
        return np_site_reject(site, "it already slices a single axis");
    }
    const char *x = np_site_get_input(site, 0);
    for (size_t i = 0; i < lists[0].count; i++) {
        int64_t length = site->call.in[0]->shape.dims[axes[i]];
        int64_t step = lists[3].is_present ? lists[3].ints[i] : 1;
        bool is_full_range = lists[0].ints[i] == 0 && step == 1 &&
                             lists[1].ints[i] >= (np_dim_is_known(length) ? length : INT32_MAX);
        x = is_full_range
                ? x
                : np_emit_slice(site, x, axes[i], lists[0].ints[i], lists[1].ints[i], step);
    }
    return np_site_set_result(site, x);
}

/* Transposes the channels, viewed as a matrix with `rows` rows. */
static const char *shuffle_channels(np_rewrite_site *site, int64_t rows)
{
    const np_shape *shape = &site->call.in[0]->shape;
    np_shape split = {
        4, {shape->dims[0], rows, shape->dims[1] / rows, np_shape_multiply_dims(shape, 2, 4)}};
    const char *x = np_emit_reshape(site, np_site_get_input(site, 0), &split, 1);
    return x ? np_emit_reshape(site, np_emit_axis_swap(site, x, 4, 1, 2), shape, 1) : nullptr;
}

bool np_rewrite_depth_to_space_other_mode(np_rewrite_site *site)
{
    const np_block_params *params = site->call.params;
    int64_t channels = site->call.in[0]->shape.dims[1];
    int64_t block_area = params->block * params->block;
    if (site->rw->opset < 11 || channels < 1) {
        return np_site_reject(site, channels < 1 ? NP_REASON_TOO_MANY_DYNAMIC_DIMS
                                                 : "attribute mode requires opset 11 or later");
    }
    const char *x =
        shuffle_channels(site, params->channels_outermost ? channels / block_area : block_area);
    if (!x) {
        return np_site_reject(site, NP_REASON_TOO_MANY_DYNAMIC_DIMS);
    }
    np_pending_node *other = NP_ADD_NODE(site->rw, "DepthToSpace", site->stem, x);
    np_set_int_attribute(site->rw, other, "blocksize", params->block);
    np_set_string_attribute(site->rw, other, "mode", params->channels_outermost ? "DCR" : "CRD");
    return np_site_set_result(site, other->outputs[0]);
}

bool np_rewrite_blocks_as_reshape(np_rewrite_site *site)
{
    const np_block_params *params = site->call.params;
    bool is_to_space = np_node_is_op(site->node, "DepthToSpace");
    const np_shape *deep = is_to_space ? &site->call.in[0]->shape : &site->call.out[0].shape;
    int64_t block = params->block;
    if (deep->dims[1] < 1) {
        return np_site_reject(site, NP_REASON_TOO_MANY_DYNAMIC_DIMS);
    }
    int64_t channels = deep->dims[1] / (block * block);
    /* The split axes of the tensor with more channels, and their order in the other tensor. */
    np_shape split = {6, {deep->dims[0], block, block, channels, deep->dims[2], deep->dims[3]}};
    np_permutation order = {6, {0, 3, 4, 1, 5, 2}};
    if (params->channels_outermost) {
        split.dims[1] = channels;
        split.dims[3] = block;
        order = (np_permutation){6, {0, 1, 4, 2, 5, 3}};
    }
    if (!is_to_space) {
        split = np_shape_permute(&split, order.axes);
        order = np_invert_permutation(&order);
    }
    const char *x = np_emit_reshape(site, np_site_get_input(site, 0), &split, 1);
    x = x ? np_add_transpose(site->rw, site->stem, x, &order)->outputs[0] : nullptr;
    return np_set_reshaped_result(site, x, 1);
}

/* A single channel has the same memory order in both layouts, so each is flattened separately. */
bool np_rewrite_flatten_explicit_order(np_rewrite_site *site)
{
    const np_shape *shape = &site->call.in[0]->shape;
    const np_shape *result = &site->call.out[0].shape;
    if (shape->rank < 3 || shape->dims[1] == 1 ||
        np_shape_multiply_dims(shape, 2, shape->rank) == 1) {
        return np_site_reject(site, "the input has the same memory order in NCHW and NHWC");
    }
    if (shape->dims[1] < 1 || shape->dims[1] > max_slices) {
        return np_site_reject(site, "the channel count is dynamic or exceeds the Slice limit");
    }
    if (result->rank > 3) {
        return np_site_reject(site,
                              "the output has rank 4 or more, so its layout would be ambiguous");
    }
    const char *planes[max_slices];
    for (int64_t c = 0; c < shape->dims[1]; c++) {
        planes[c] =
            np_emit_flatten(site, np_emit_slice(site, np_site_get_input(site, 0), 1, c, c + 1, 1));
    }
    const char *y = np_emit_concat(site, planes, (size_t)shape->dims[1], 1);
    bool is_done = np_node_is_op(site->node, "Flatten")
                       ? np_get_int_attribute(&site->call, "axis", 1) == 1
                       : result->rank == 2 && result->dims[1] > 0 &&
                             result->dims[1] == np_shape_multiply_dims(shape, 1, shape->rank);
    return is_done ? np_site_set_result(site, y) : np_set_reshaped_result(site, y, 0);
}
