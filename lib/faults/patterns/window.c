/* Padding and dilation helpers shared by the fault patterns of convolution and pooling. */
#include "faults/generators.h"

#include <string.h>

static constexpr int64_t max_pad_shift = 4;

np_list_text np_format_pads(const nnpar_window *window, int spatial)
{
    int64_t pads[2 * NNPAR_MAX_SPATIAL];
    for (int i = 0; i < spatial; i++) {
        pads[i] = window->pads_begin[i];
        pads[spatial + i] = window->pads_end[i];
    }
    return np_format_integers(pads, 2 * (size_t)spatial);
}

nnpar_window np_make_explicit_window(const np_window *window)
{
    nnpar_window params = {window->layout};
    for (int i = 0; i < window->spatial; i++) {
        const np_window_axis *axis = &window->axes[NNPAR_MAX_SPATIAL - window->spatial + i];
        params.strides[i] = axis->stride;
        params.dilations[i] = axis->dilation;
        params.pads_begin[i] = axis->pad_begin;
        params.pads_end[i] = axis->pad_end;
    }
    return params;
}

nnpar_window np_make_undilated_window(const np_window *window)
{
    nnpar_window params = np_make_explicit_window(window);
    for (int i = 0; i < window->spatial; i++) {
        const np_window_axis *axis = &window->axes[NNPAR_MAX_SPATIAL - window->spatial + i];
        int64_t pad_reduction = (axis->kernel - 1) * (axis->dilation - 1);
        params.dilations[i] = 1;
        params.pads_begin[i] = NP_MAX(axis->pad_begin - pad_reduction / 2, 0);
        params.pads_end[i] = NP_MAX(axis->pad_end - (pad_reduction - pad_reduction / 2), 0);
    }
    return params;
}

typedef struct {
    const nnpar_window *original;
    int spatial;
    np_padding_visitor *visit;
    void *user_data;
    nnpar_window seen[64];
    size_t seen_count;
} padding_enumerator;

static void visit_unique_padding(padding_enumerator *enumerator, const nnpar_window *alternative,
                                 np_likelihood likelihood)
{
    for (size_t i = 0; i < enumerator->seen_count; i++) {
        if (memcmp(&enumerator->seen[i], alternative, sizeof *alternative) == 0) {
            return;
        }
    }
    if (enumerator->seen_count < NP_COUNT(enumerator->seen)) {
        enumerator->seen[enumerator->seen_count++] = *alternative;
    }
    enumerator->visit(enumerator->user_data, alternative, likelihood);
}

/* Moves up to `max_shift` padding elements from the end to the beginning of each axis in `axes`. */
static nnpar_window shift_padding(const nnpar_window *window, int spatial, unsigned axes,
                                  int64_t max_shift)
{
    nnpar_window shifted = *window;
    for (int i = 0; i < spatial; i++) {
        int64_t shift = NP_MAX(NP_MIN(max_shift, shifted.pads_end[i]), -shifted.pads_begin[i]);
        shifted.pads_begin[i] += np_has_axis(axes, i) ? shift : 0;
        shifted.pads_end[i] -= np_has_axis(axes, i) ? shift : 0;
    }
    return shifted;
}

static void visit_shifted_padding(padding_enumerator *enumerator, unsigned axes, int64_t max_shift,
                                  np_likelihood likelihood)
{
    nnpar_window shifted =
        shift_padding(enumerator->original, enumerator->spatial, axes, max_shift);
    visit_unique_padding(enumerator, &shifted, likelihood);
}

/* Visits `pads` misread as interleaved (begin, end) pairs, and with its axes reversed. */
static void visit_misread_padding(padding_enumerator *enumerator)
{
    const nnpar_window *original = enumerator->original;
    nnpar_window interleaved = *original;
    nnpar_window reversed = *original;
    for (int64_t i = 0; i < enumerator->spatial; i++) {
        int64_t n = enumerator->spatial;
        interleaved.pads_begin[i] =
            2 * i < n ? original->pads_begin[2 * i] : original->pads_end[2 * i - n];
        interleaved.pads_end[i] =
            2 * i + 1 < n ? original->pads_begin[2 * i + 1] : original->pads_end[2 * i + 1 - n];
        reversed.pads_begin[i] = original->pads_begin[n - 1 - i];
        reversed.pads_end[i] = original->pads_end[n - 1 - i];
    }
    visit_unique_padding(enumerator, &interleaved, NP_RARE);
    visit_unique_padding(enumerator, &reversed, NP_RARE);
}

void np_for_each_padding(const nnpar_window *original, int spatial, np_padding_visitor *visit,
                         void *user_data)
{
    padding_enumerator enumerator = {original, spatial, visit, user_data, {*original}, 1};
    nnpar_window swapped = *original;
    nnpar_window symmetric_begin = *original;
    nnpar_window symmetric_end = *original;
    nnpar_window unpadded = *original;
    for (int i = 0; i < spatial; i++) {
        swapped.pads_begin[i] = symmetric_end.pads_begin[i] = original->pads_end[i];
        swapped.pads_end[i] = symmetric_begin.pads_end[i] = original->pads_begin[i];
        unpadded.pads_begin[i] = unpadded.pads_end[i] = 0;
    }
    visit_unique_padding(&enumerator, &swapped, NP_COMMON);
    visit_shifted_padding(&enumerator, ~0U, -1, NP_COMMON);
    visit_shifted_padding(&enumerator, ~0U, 1, NP_COMMON);
    for (unsigned axes = (1U << spatial) - 1; axes > 0; axes--) {
        for (int64_t max_shift = 1; max_shift <= max_pad_shift + 1; max_shift++) {
            visit_shifted_padding(&enumerator, axes,
                                  max_shift > max_pad_shift ? -NP_MAX_DIM : -max_shift, NP_RARE);
            visit_shifted_padding(&enumerator, axes,
                                  max_shift > max_pad_shift ? NP_MAX_DIM : max_shift, NP_RARE);
        }
    }
    for (int64_t sign = -1; sign <= 1 && spatial == 2; sign += 2) {
        nnpar_window opposed = shift_padding(original, spatial, 1, sign * NP_MAX_DIM);
        opposed = shift_padding(&opposed, spatial, 2, -sign * NP_MAX_DIM);
        visit_unique_padding(&enumerator, &opposed, NP_RARE);
    }
    visit_unique_padding(&enumerator, &symmetric_begin, NP_RARE);
    visit_unique_padding(&enumerator, &symmetric_end, NP_RARE);
    visit_misread_padding(&enumerator);
    visit_unique_padding(&enumerator, &unpadded, NP_RARE);
}

static void describe_fill_value(np_text *text, const np_fault_hypothesis *hypothesis)
{
    np_text_printf(text,
                   "the target pads with the value " NP_PARAMETER("%.5g")
                   " (fitted)",
                   hypothesis->fit_parameters.values[0]);
}

void np_add_fill_parameter(np_fault_hypothesis_list *list)
{
    np_add_fit_parameters(list, &(np_fit_parameters){1, .describe = describe_fill_value}, nullptr);
}

nnpar_status np_apply_explicit_pad(np_patched_call *patched, nnpar_window *window, const char *mode)
{
    int rank = patched->call.x[0]->shape.rank;
    int first = window->layout == NNPAR_CHANNELS_LAST ? 1 : 2;
    int64_t pads[2 * NNPAR_MAX_RANK] = {0};
    for (int i = 0; i < rank - 2; i++) {
        pads[first + i] = window->pads_begin[i];
        pads[rank + first + i] = window->pads_end[i];
        window->pads_begin[i] = window->pads_end[i] = 0;
    }
    const np_fit_parameters *fit_parameters = &patched->hypothesis->fit_parameters;
    float fill = fit_parameters->count > 0 ? (float)fit_parameters->values[0] : 0;
    np_bytes mode_bytes = {(const uint8_t *)mode, strlen(mode)};
    nnpar_attribute attributes[] = {{"pads", NNPAR_ATTRIBUTE_INTS, 2 * (size_t)rank, pads},
                                    {"mode", NNPAR_ATTRIBUTE_STRING, 1, .strings = &mode_bytes},
                                    {"value", NNPAR_ATTRIBUTE_FLOAT, 1, .floats = &fill}};
    nnpar_tensor *padded;
    NP_TRY(np_patched_call_apply_op(patched, "Pad", attributes, NP_COUNT(attributes),
                                    patched->call.x[0], &padded));
    return np_patched_call_set_input(patched, 0, padded);
}

const char *np_emit_explicit_pad(np_graph_edit *edit, nnpar_window *window, const char *mode)
{
    const np_fit_parameters *fit_parameters = &edit->hypothesis->fit_parameters;
    return np_emit_window_pad(edit, edit->inputs[0], window,
                              (np_pad_mode)np_find_word(NP_PAD_MODE_NAMES, mode),
                              fit_parameters->count > 0 ? fit_parameters->values[0] : 0);
}
