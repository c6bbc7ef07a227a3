/* Rewrites a Conv whose kernel or stride a target rejects. */
#include "transform/rewrites/spatial.h"

static constexpr int max_tile_count = 128;

/* Covers the kernel with tiles of equal size. The last tile of an axis ends with the kernel, and
 * has zeros where it overlaps the one before it. */
typedef struct {
    np_conv_site conv;
    np_window tile;  /* `kernel` is the tile's size */
    np_window grid;  /* `kernel` is the number of tiles */
    bool pads_first; /* a tile needs a crop, so all read slices of the padded input */
} kernel_tiling;

static int64_t get_tile_start(const kernel_tiling *tiling, int axis, int64_t index)
{
    int64_t size = NP_SPATIAL_AXIS(&tiling->tile, axis)->kernel;
    return NP_MIN(index * size, NP_SPATIAL_AXIS(&tiling->conv.window, axis)->kernel - size);
}

static const char *add_tile_weights(const kernel_tiling *tiling, const int64_t *indices)
{
    const np_conv_site *c = &tiling->conv;
    np_shape shape = c->kernel->shape;
    for (int i = 0; i < tiling->tile.spatial; i++) {
        shape.dims[i + 2] = NP_SPATIAL_AXIS(&tiling->tile, i)->kernel;
    }
    nnpar_tensor *weights = np_create_zero_constant(c->site, &shape);
    for (size_t to = 0; weights && to < weights->count; to++) {
        int64_t taps[NNPAR_MAX_SPATIAL] = {};
        int64_t from = np_split_weight_index(&tiling->tile, (int64_t)to, taps);
        bool is_overlap = false;
        for (int i = 0; i < tiling->tile.spatial; i++) {
            int64_t tap = get_tile_start(tiling, i, indices[i]) + taps[i];
            is_overlap = is_overlap || tap < indices[i] * shape.dims[i + 2];
            from = from * NP_SPATIAL_AXIS(&c->window, i)->kernel + tap;
        }
        np_tensor_set_double(weights, to,
                             is_overlap ? 0 : np_tensor_get_double(c->kernel, (size_t)from));
    }
    return weights ? np_add_constant(c->site->rw, c->site->stem, weights) : nullptr;
}

/* Emits the contribution of one tile to the output. */
static const char *emit_tile(const kernel_tiling *tiling, const char *x, int64_t tile_index)
{
    const np_conv_site *c = &tiling->conv;
    int64_t indices[NNPAR_MAX_SPATIAL] = {};
    np_window window = tiling->tile;
    np_split_weight_index(&tiling->grid, tile_index, indices);
    for (int i = 0; i < window.spatial; i++) {
        const np_window_axis *whole = NP_SPATIAL_AXIS(&c->window, i);
        np_window_axis *axis = NP_SPATIAL_AXIS(&window, i);
        int64_t before = get_tile_start(tiling, i, indices[i]) * whole->dilation;
        int64_t after = (whole->kernel - axis->kernel) * whole->dilation - before;
        axis->pad_begin = tiling->pads_first ? 0 : whole->pad_begin - before;
        axis->pad_end = tiling->pads_first ? 0 : whole->pad_end - after;
        axis->dilation = axis->kernel > 1 ? axis->dilation : 1;
        if (tiling->pads_first && before + after > 0) {
            int64_t end = np_get_slice_end(whole->in, whole->pad_begin + whole->pad_end, after);
            x = np_emit_slice(c->site, x, i + 2, before, end, 1);
        }
    }
    const char *weights = add_tile_weights(tiling, indices);
    const char *bias = tile_index == 0 ? c->bias : nullptr;
    return weights ? np_emit_conv(c->site, "Conv", x, &window, c->group, weights, bias)->outputs[0]
                   : nullptr;
}

static int64_t get_max_kernel_size(const np_window *window)
{
    return NP_MAX(window->axes[0].kernel, NP_MAX(window->axes[1].kernel, window->axes[2].kernel));
}

/* Returns the smallest odd size that covers `length` in as few tiles as `max_size` does. */
static int64_t choose_tile_size(int64_t length, int64_t max_size)
{
    int64_t size = NP_MIN(max_size, (length - 2) | 1);
    int64_t count = (length + size - 1) / size;
    return ((length + count - 1) / count) | 1;
}

static bool split_kernel(np_rewrite_site *site, int64_t max_size)
{
    kernel_tiling tiling = {};
    if (!np_read_conv(site, &tiling.conv) || !np_require_constant_kernel(&tiling.conv)) {
        return false;
    }
    int64_t length = get_max_kernel_size(&tiling.conv.window);
    if (length <= NP_MIN(max_size, 3)) {
        return np_site_reject(site, length == 1 ? "it is pointwise" : "its kernel is at most 3x3");
    }
    tiling.tile = tiling.grid = tiling.conv.window;
    bool has_overlap = false;
    for (int i = 0; i < tiling.tile.spatial; i++) {
        const np_window_axis *axis = NP_SPATIAL_AXIS(&tiling.conv.window, i);
        int64_t size = NP_MIN(axis->kernel, choose_tile_size(length, max_size));
        NP_SPATIAL_AXIS(&tiling.tile, i)->kernel = size;
        NP_SPATIAL_AXIS(&tiling.grid, i)->kernel = (axis->kernel + size - 1) / size;
        has_overlap = has_overlap || axis->kernel % size != 0;
        tiling.pads_first = tiling.pads_first || (axis->kernel - size) * axis->dilation >
                                                     NP_MIN(axis->pad_begin, axis->pad_end);
    }
    if (np_window_count_taps(&tiling.grid) > max_tile_count) {
        return np_site_reject(site, "the kernel exceeds the limit of 128 Convs");
    }
    np_site_waive_preconditions(site, !has_overlap);
    const char *x = np_site_get_input(site, 0);
    x = tiling.pads_first ? np_emit_zero_padding(site, x, &tiling.conv.window) : x;
    const char *sum = emit_tile(&tiling, x, 0);
    for (int64_t index = 1; sum && index < np_window_count_taps(&tiling.grid); index++) {
        const char *term = emit_tile(&tiling, x, index);
        sum = term ? NP_EMIT_NODE(site, "Add", sum, term) : nullptr;
    }
    return sum && np_site_set_result(site, sum);
}

bool np_rewrite_conv_pointwise(np_rewrite_site *site)
{
    return split_kernel(site, 1);
}

bool np_rewrite_conv_split_3x3(np_rewrite_site *site)
{
    return split_kernel(site, 3);
}

bool np_rewrite_conv_split_kernel(np_rewrite_site *site)
{
    return split_kernel(site, 7);
}

bool np_rewrite_conv_odd_kernel(np_rewrite_site *site)
{
    np_conv_site c;
    if (!np_read_conv(site, &c)) {
        return false;
    }
    int64_t size = get_max_kernel_size(&c.window) | 1;
    int64_t offsets[NNPAR_MAX_SPATIAL] = {};
    np_window larger = c.window;
    for (int i = 0; i < larger.spatial; i++) {
        np_window_axis *axis = NP_SPATIAL_AXIS(&larger, i);
        int64_t added = size - axis->kernel;
        /* Distribute the zeros so that the pads become equal, if they can. */
        int64_t balanced = ((axis->pad_end - axis->pad_begin) / axis->dilation + added) / 2;
        offsets[i] = NP_MAX(0, NP_MIN(added, balanced));
        axis->pad_begin += offsets[i] * axis->dilation;
        axis->pad_end += (added - offsets[i]) * axis->dilation;
        axis->kernel = size;
    }
    if (np_window_count_taps(&larger) == np_window_count_taps(&c.window)) {
        return np_site_reject(site, "its kernel is already odd and square");
    }
    return np_enlarge_kernel(&c, &larger, offsets) &&
           np_site_set_result(site, np_emit_site_conv(&c, np_site_get_input(site, 0), &c.window));
}

bool np_rewrite_conv_unit_stride(np_rewrite_site *site)
{
    np_conv_site c;
    if (!np_read_conv(site, &c)) {
        return false;
    }
    int64_t steps[NNPAR_MAX_SPATIAL] = {1, 1, 1};
    np_window dense = c.window;
    for (int i = 0; i < dense.spatial; i++) {
        steps[i] = NP_SPATIAL_AXIS(&dense, i)->stride;
        NP_SPATIAL_AXIS(&dense, i)->stride = 1;
    }
    if (steps[0] == 1 && steps[1] == 1 && steps[2] == 1) {
        return np_site_reject(site, "its strides are already 1");
    }
    const char *y = np_emit_site_conv(&c, np_site_get_input(site, 0), &dense);
    return np_site_set_result(site, np_emit_subsampling(site, y, dense.spatial, steps));
}

bool np_rewrite_conv_kernel_shape(np_rewrite_site *site)
{
    const np_shape *weights = &site->call.in[1]->shape;
    if (np_find_attribute(&site->call, "kernel_shape") || !np_shape_is_known(weights)) {
        return np_site_reject(site, np_shape_is_known(weights) ? "it already has kernel_shape"
                                                               : NP_REASON_DYNAMIC_SHAPE);
    }
    np_set_ints_attribute(site->rw, np_copy_node(site->rw, site->node), "kernel_shape",
                          &weights->dims[2], (size_t)weights->rank - 2);
    return true;
}
