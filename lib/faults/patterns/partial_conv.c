/* Fault patterns of a sum of products that leaves out terms: input channels, taps, or the taps that
 * cross the boundary of a tile. */
#include "faults/patterns/value_patterns.h"

/* `*out` is owned by `patched->temporaries`. */
static nnpar_status apply_mask(np_patched_call *patched, const nnpar_tensor *x,
                               const nnpar_tensor *mask, nnpar_tensor **out)
{
    const float *factors = mask->data;
    int axis = x->shape.rank - mask->shape.rank;
    size_t stride = (size_t)np_shape_multiply_dims(&x->shape, axis, x->shape.rank) / mask->count;
    NP_TRY(np_patched_call_allocate_tensor(patched, x->nominal, &x->shape, out));
    for (size_t begin = 0; begin < x->count; begin += stride) {
        float factor = factors[begin / stride % mask->count];
        for (size_t i = begin; i < begin + stride; i++) {
            ((float *)(*out)->data)[i] = ((const float *)x->data)[i] * factor;
        }
    }
    return NNPAR_OK;
}

/* The shape of a mask over the axes from `begin` up to `end`, which broadcasts to `shape`. */
static np_shape get_mask_shape(const np_shape *shape, int begin, int end)
{
    np_shape mask = {shape->rank - begin};
    for (int axis = begin; axis < shape->rank; axis++) {
        mask.dims[axis - begin] = axis < end ? shape->dims[axis] : 1;
    }
    return mask;
}

static void fill_term_mask(const np_fault_hypothesis *hypothesis, nnpar_tensor *mask)
{
    const np_sum_terms *terms = hypothesis->settings;
    for (size_t i = 0; mask && i < mask->count; i++) {
        np_tensor_set_double(mask, i,
                             terms->is_omitted ? !terms->is_omitted[i]
                                               : hypothesis->fit_parameters.values[i]);
    }
}

static nnpar_status run_partial_sum(np_patched_call *patched)
{
    const np_sum_terms *terms = patched->hypothesis->settings;
    const nnpar_tensor *x = patched->call.x[terms->input];
    if (x->dtype != NNPAR_FLOAT32 || x->shape.rank < terms->end ||
        np_shape_multiply_dims(&x->shape, terms->begin, terms->end) != terms->count) {
        return NP_UNSUPPORTED(&patched->call, "input %zu must be float32, with %lld terms",
                              terms->input, (long long)terms->count);
    }
    np_shape shape = get_mask_shape(&x->shape, terms->begin, terms->end);
    nnpar_tensor *mask;
    nnpar_tensor *masked;
    NP_TRY(np_patched_call_allocate_tensor(patched, NNPAR_FLOAT32, &shape, &mask));
    fill_term_mask(patched->hypothesis, mask);
    NP_TRY(apply_mask(patched, x, mask, &masked));
    NP_TRY(np_patched_call_set_input(patched, terms->input, masked));
    return np_patched_call_run(patched);
}

static const char *emit_partial_sum(np_graph_edit *edit)
{
    const np_sum_terms *terms = edit->hypothesis->settings;
    const nnpar_tensor *x = edit->call->x[terms->input];
    np_shape shape = get_mask_shape(&x->shape, terms->begin, terms->end);
    nnpar_tensor *mask = np_edit_create_tensor(edit, x->nominal, &shape);
    fill_term_mask(edit->hypothesis, mask);
    const char *masked =
        NP_EDIT_APPLY(edit, "Mul", edit->inputs[terms->input], np_edit_add_constant(edit, mask));
    np_edit_node *node = np_edit_copy_node(edit);
    np_edit_set_input(edit, node, terms->input, masked);
    return node->outputs[0];
}

void np_add_partial_sum(np_fault_hypothesis_list *list, const np_sum_terms *terms)
{
    np_text detail = {list->ctx};
    np_text_printf(&detail, "the target's sum leaves out ");
    np_append_index_ranges(&detail, terms->input == 0 ? "input channel" : "kernel tap",
                           terms->is_omitted, terms->is_omitted ? terms->count : 0);
    np_text_printf(&detail, " of %lld%s", (long long)terms->count,
                   terms->input == 0 ? "" : ", in row-major order");
    np_add_value_hypothesis(list,
                            (np_fault_hypothesis){NP_CAUSE_CONV_PARTIAL_SUM, .run = run_partial_sum,
                                                  .settings = terms, .emit = emit_partial_sum},
                            sizeof *terms, &detail);
    if (!terms->is_omitted) {
        np_add_fit_parameters(list,
                              &(np_fit_parameters){1, (size_t)terms->count, .typical_scales = {1}},
                              (const double[]){1});
    }
}

int64_t np_get_tile_start(np_tiling_rule rule, int64_t number, int64_t length, int64_t tile)
{
    int64_t start = rule == NP_TILING_NONE      ? tile * length
                    : rule == NP_TILING_BY_SIZE ? tile * number
                    : rule == NP_TILING_ROUNDED_DOWN
                        ? tile * length / number
                        : tile * (length / number) + NP_MIN(tile, length % number);
    return NP_MIN(start, length);
}

/* No window spans two tiles of the same parity, so all of those are convolved at once. Bit k of
 * `parities` is the parity on spatial axis k. */
static bool uses_parities(const np_tiling *tiling, unsigned parities)
{
    bool is_used = true;
    for (int k = 0; k < NNPAR_MAX_SPATIAL; k++) {
        is_used &= tiling->rules[k] != NP_TILING_NONE || !np_has_axis(parities, k);
    }
    return is_used;
}

/* Sets `mask`, which has the spatial shape of the input or the output, to 1 in those tiles. */
static void fill_tile_mask(const np_call *call, const np_tiling *tiling, unsigned parities,
                           bool is_output, nnpar_tensor *mask)
{
    const nnpar_conv_params *params = call->params;
    int64_t coordinates[NNPAR_MAX_RANK] = {};
    for (size_t i = 0; mask && i < mask->count; i++) {
        bool is_inside = true;
        for (int k = 0; k < mask->shape.rank; k++) {
            int64_t length = call->x[0]->shape.dims[2 + k];
            int64_t stride = is_output ? NP_MAX(params->window.strides[k], 1) : 1;
            int64_t position = NP_MIN(coordinates[k] * stride, length - 1);
            int64_t tile = 0;
            while (np_get_tile_start(tiling->rules[k], tiling->numbers[k], length, tile + 1) <=
                   position) {
                tile++;
            }
            is_inside &= tile % 2 == np_has_axis(parities, k);
        }
        np_tensor_set_double(mask, i, is_inside);
        np_advance_coordinates(&mask->shape, coordinates);
    }
}

static nnpar_status mask_tiles(np_patched_call *patched, unsigned parities, bool is_output,
                               const nnpar_tensor *x, nnpar_tensor **out)
{
    np_shape shape = get_mask_shape(&x->shape, 2, x->shape.rank);
    nnpar_tensor *mask;
    NP_TRY(np_patched_call_allocate_tensor(patched, NNPAR_FLOAT32, &shape, &mask));
    fill_tile_mask(&patched->call, patched->hypothesis->settings, parities, is_output, mask);
    return apply_mask(patched, x, mask, out);
}

static nnpar_status run_tiled_conv(np_patched_call *patched)
{
    np_call *call = &patched->call;
    const nnpar_tensor *x = call->x[0];
    nnpar_tensor *sum = nullptr;
    for (unsigned parities = 0; parities < 1U << NNPAR_MAX_SPATIAL; parities++) {
        if (!uses_parities(patched->hypothesis->settings, parities)) {
            continue;
        }
        nnpar_tensor *part;
        NP_TRY(mask_tiles(patched, parities, false, x, &part));
        NP_TRY(np_patched_call_set_input(patched, 0, part));
        NP_TRY(np_patched_call_run_to_temporary(patched, &part));
        NP_TRY(mask_tiles(patched, parities, true, part, &part));
        for (size_t i = 0; sum && i < sum->count; i++) {
            ((float *)part->data)[i] += ((const float *)sum->data)[i];
        }
        sum = part;
    }
    call->y[0] = nnpar_tensor_retain(sum);
    return NNPAR_OK;
}

static const char *emit_tile_mask(np_graph_edit *edit, unsigned parities, bool is_output,
                                  const char *x)
{
    const np_value_info *info = is_output ? &edit->call->out[0] : edit->call->in[0];
    np_shape shape = get_mask_shape(&info->shape, 2, info->shape.rank);
    nnpar_tensor *mask = np_edit_create_tensor(edit, info->dtype, &shape);
    fill_tile_mask(edit->call, edit->hypothesis->settings, parities, is_output, mask);
    return NP_EDIT_APPLY(edit, "Mul", x, np_edit_add_constant(edit, mask));
}

static const char *emit_tiled_conv(np_graph_edit *edit)
{
    const char *sum = nullptr;
    for (unsigned parities = 0; parities < 1U << NNPAR_MAX_SPATIAL; parities++) {
        if (uses_parities(edit->hypothesis->settings, parities)) {
            const char *x = emit_tile_mask(edit, parities, false, edit->inputs[0]);
            np_edit_node *node = np_edit_copy_node(edit);
            np_edit_set_input(edit, node, 0, x);
            const char *part = emit_tile_mask(edit, parities, true, node->outputs[0]);
            sum = sum ? NP_EDIT_APPLY(edit, "Add", sum, part) : part;
        }
    }
    return sum;
}

void np_add_tiled_conv(np_fault_hypothesis_list *list, const np_tiling *tiling,
                       const np_shape *input_shape)
{
    constexpr int max_listed_count = 6;
    np_text detail = {list->ctx};
    np_text_printf(&detail,
                   "the target convolves in tiles without overlap, and pads each with zeros");
    for (int axis = 2; axis < input_shape->rank; axis++) {
        int64_t length = input_shape->dims[axis];
        for (int tile = 1; tile <= max_listed_count + 1; tile++) {
            int64_t start =
                np_get_tile_start(tiling->rules[axis - 2], tiling->numbers[axis - 2], length, tile);
            if (start < length && tile == 1) {
                np_text_printf(&detail, "; on axis %d, tiles start at the input's %ss 0", axis,
                               np_get_slice_noun(input_shape->rank, axis));
            }
            if (start < length) {
                np_text_printf(&detail, tile > max_listed_count ? ", ..." : ", %lld",
                               (long long)start);
            }
        }
    }
    np_add_value_hypothesis(list,
                            (np_fault_hypothesis){NP_CAUSE_CONV_TILE_BOUNDARY,
                                                  .run = run_tiled_conv, .settings = tiling,
                                                  .emit = emit_tiled_conv},
                            sizeof *tiling, &detail);
}
