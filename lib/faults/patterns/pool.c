/* Fault patterns of pooling: divisor, fill value, padding and window. */
#include "faults/generators.h"
#include "ops/params.h"

#include <math.h>
#include <string.h>

typedef struct {
    np_fault_hypothesis_list *list;
    np_pool_params original; /* with explicit padding */
    int spatial;
    nnpar_auto_pad model_auto_pad; /* from the model */
} pool_generator;

static const char *describe_divisor(const np_pool_params *params)
{
    return params->pool.count_padding ? "counts the padding in the average's divisor"
                                      : "omits the padding from the average's divisor";
}

static void add_padding_hypotheses(void *user_data, const nnpar_window *alternative,
                                   np_likelihood likelihood)
{
    const pool_generator *generator = user_data;
    np_pool_params params = generator->original;
    params.window = *alternative;
    np_list_text target_pads = np_format_pads(alternative, generator->spatial);
    np_list_text model_pads = np_format_pads(&generator->original.window, generator->spatial);
    NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_POOL_PADDING, likelihood, np_run_with_params,
                      &params, "the target pads %s where the model says %s", target_pads.text,
                      model_pads.text);
    params.pool.count_padding ^= true;
    if (params.pool.kind == NP_POOL_AVERAGE) {
        NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_POOL_PADDING, NP_RARE, np_run_with_params,
                          &params, "the target pads %s where the model says %s, and %s",
                          target_pads.text, model_pads.text, describe_divisor(&params));
    }
}

typedef struct {
    np_pool_params params;
    char mode[9];
} pad_mode_settings;

static nnpar_status run_with_pad_mode(np_patched_call *patched)
{
    const pad_mode_settings *settings = patched->hypothesis->settings;
    np_pool_params *params = patched->call.params;
    *params = settings->params;
    NP_TRY(np_apply_explicit_pad(patched, &params->window, settings->mode));
    return np_patched_call_run(patched);
}

static const char *emit_with_pad_mode(np_graph_edit *edit)
{
    const pad_mode_settings *settings = edit->hypothesis->settings;
    np_pool_params params = settings->params;
    const char *padded = np_emit_explicit_pad(edit, &params.window, settings->mode);
    return np_emit_with_params(edit, padded, &params);
}

/* Converts the overhang of ceil_mode to explicit padding. `keeps_last_window` also retains a window
 * that starts in the padding. */
static np_pool_params convert_overhang_to_padding(const pool_generator *generator,
                                                  bool keeps_last_window)
{
    np_pool_params params = generator->original;
    for (int i = 0; i < generator->spatial; i++) {
        const np_window_axis *axis =
            &params.pool.window.axes[NNPAR_MAX_SPATIAL - generator->spatial + i];
        int64_t kernel_size = np_get_dilated_kernel_size(axis);
        int64_t span = axis->pad_begin + axis->in + axis->pad_end - kernel_size;
        int64_t steps =
            keeps_last_window ? (span + axis->stride - 1) / axis->stride : axis->out - 1;
        params.window.pads_end[i] += NP_MAX(steps * axis->stride - span, 0);
    }
    params.ceil_mode = false;
    return params;
}

static void add_fill_hypotheses(const pool_generator *generator)
{
    np_fault_hypothesis_list *list = generator->list;
    np_pool_params padded = convert_overhang_to_padding(generator, false);
    bool has_overhang =
        memcmp(&padded.window, &generator->original.window, sizeof padded.window) != 0;
    if (generator->original.pool.kind == NP_POOL_AVERAGE) {
        np_pool_params params = generator->original;
        params.pool.count_padding ^= true;
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_POOL_PADDING, NP_COMMON, np_run_with_params, &params,
                          "the target %s, unlike the model", describe_divisor(&params));
        padded.pool.count_padding = true;
        if (has_overhang) {
            NP_ADD_HYPOTHESIS(
                list, NP_CAUSE_POOL_PADDING, NP_COMMON, np_run_with_params, &padded,
                "the target divides by the whole kernel where a ceil_mode window overhangs");
        }
    } else {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_POOL_PADDING, NP_COMMON, run_with_pad_mode,
                          (&(pad_mode_settings){generator->original, "constant"}),
                          "the target pads with zeros, where the model ignores the padding");
        np_set_emit_callback(list, emit_with_pad_mode);
        if (has_overhang) {
            NP_ADD_HYPOTHESIS(list, NP_CAUSE_POOL_PADDING, NP_COMMON, run_with_pad_mode,
                              (&(pad_mode_settings){padded, "constant"}),
                              "the target pads with zeros where a ceil_mode window overhangs");
            np_set_emit_callback(list, emit_with_pad_mode);
        }
    }
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_POOL_PADDING, NP_FITTED, run_with_pad_mode,
                      (&(pad_mode_settings){padded, "constant"}),
                      "the target pads with a different value");
    np_set_emit_callback(list, emit_with_pad_mode);
    np_add_fill_parameter(list);
    const pad_mode_settings pad_modes[] = {{padded, "edge"}, {padded, "reflect"}};
    for (size_t i = 0; i < NP_COUNT(pad_modes); i++) {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_POOL_PADDING, NP_RARE, run_with_pad_mode, &pad_modes[i],
                          "the target pads in the mode '%s'", pad_modes[i].mode);
        np_set_emit_callback(list, emit_with_pad_mode);
    }
}

static bool is_window_empty(const np_window *window, int64_t pixel)
{
    for (int i = NP_WIDTH; i >= 0; i--) {
        const np_window_axis *axis = &window->axes[i];
        int64_t start = pixel % axis->out * axis->stride - axis->pad_begin;
        np_span taps = np_clip_span((np_span){0, axis->kernel}, axis->dilation, start, axis->in);
        if (taps.begin == taps.end) {
            return true;
        }
        pixel /= axis->out;
    }
    return false;
}

typedef struct {
    np_pool_params params;
    double empty_value; /* output of a window that contains only padding */
} empty_window_settings;

static nnpar_status run_with_empty_windows(np_patched_call *patched)
{
    const empty_window_settings *settings = patched->hypothesis->settings;
    np_pool_params *params = patched->call.params;
    *params = settings->params;
    NP_TRY(np_patched_call_run(patched));
    const np_window *window = &params->pool.window;
    nnpar_tensor *y = patched->call.y[0];
    int64_t pixel_stride = np_window_get_output_strides(window).pixel;
    for (size_t index = 0; index < y->count; index++) {
        if (is_window_empty(window, (int64_t)index / pixel_stride %
                                        np_window_count_output_pixels(window))) {
            np_tensor_set_double(y, index, settings->empty_value);
        }
    }
    return NNPAR_OK;
}

/* The empty windows follow the windows that the model computes. */
static const char *emit_with_empty_windows(np_graph_edit *edit)
{
    const empty_window_settings *settings = edit->hypothesis->settings;
    np_pool_params params = *(const np_pool_params *)edit->call->params;
    params.pool.count_padding = settings->params.pool.count_padding;
    const np_shape *shape = &edit->call->out[0].shape;
    np_pad_params pad = {};
    for (int axis = 0; axis < shape->rank; axis++) {
        pad.end[axis] = edit->replayed->shape.dims[axis] - shape->dims[axis];
    }
    const char *pooled = np_emit_with_params(edit, edit->inputs[0], &params);
    return np_emit_pad(edit, pooled, shape, &pad, settings->empty_value);
}

/* The window that ceil_mode drops contains no input element, so runtimes differ on its value. */
static void add_empty_window_hypotheses(const pool_generator *generator)
{
    np_pool_params kept = convert_overhang_to_padding(generator, true);
    np_pool_params dropped = convert_overhang_to_padding(generator, false);
    if (!generator->original.ceil_mode ||
        memcmp(&kept.window, &dropped.window, sizeof kept.window) == 0) {
        return;
    }
    if (kept.pool.kind == NP_POOL_AVERAGE) {
        kept.pool.count_padding = false;
        NP_ADD_HYPOTHESIS(
            generator->list, NP_CAUSE_POOL_WINDOW, NP_RARE, run_with_empty_windows,
            (&(empty_window_settings){kept, NAN}),
            "the target keeps a last window that starts in the padding, and outputs "
            "0 / 0, which is NaN%s",
            generator->original.pool.count_padding ? "; it always excludes the padding" : "");
        np_set_emit_callback(generator->list, emit_with_empty_windows);
    } else {
        NP_ADD_HYPOTHESIS(
            generator->list, NP_CAUSE_POOL_WINDOW, NP_RARE, run_with_empty_windows,
            (&(empty_window_settings){kept, 0}),
            "the target keeps a last window that starts in the padding, and outputs 0");
        np_set_emit_callback(generator->list, emit_with_empty_windows);
    }
}

/* The specification drops a last window that starts at or after input length + begin padding. */
static void add_dropped_window_hypothesis(const pool_generator *generator)
{
    np_pool_params params = convert_overhang_to_padding(generator, false);
    bool differs = false;
    for (int i = 0; i < generator->spatial && generator->original.ceil_mode; i++) {
        const np_window_axis *axis =
            &params.pool.window.axes[NNPAR_MAX_SPATIAL - generator->spatial + i];
        if ((axis->out - 1) * axis->stride >= axis->in + axis->pad_end) {
            params.window.pads_end[i] = NP_MAX(params.window.pads_end[i] - axis->stride, 0);
            differs = true;
        }
    }
    if (differs) {
        NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_POOL_WINDOW, NP_RARE, np_run_with_params,
                          &params,
                          "the target drops a last ceil_mode window, based on the end padding "
                          "where the model uses the begin padding");
    }
}

/* A runtime that ignores `dilations` computes SAME padding for the undilated kernel. */
static void add_undilated_same_hypotheses(const pool_generator *generator)
{
    if (generator->model_auto_pad != NNPAR_PAD_SAME_UPPER &&
        generator->model_auto_pad != NNPAR_PAD_SAME_LOWER) {
        return;
    }
    np_pool_params params = generator->original;
    memset(params.window.dilations, 0, sizeof params.window.dilations);
    params.window.auto_pad = generator->model_auto_pad;
    NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_POOL_WINDOW, NP_RARE, np_run_with_params, &params,
                      "the target ignores the dilation, also when computing SAME padding");
    params.window.auto_pad = generator->model_auto_pad == NNPAR_PAD_SAME_UPPER
                                 ? NNPAR_PAD_SAME_LOWER
                                 : NNPAR_PAD_SAME_UPPER;
    NP_ADD_HYPOTHESIS(
        generator->list, NP_CAUSE_POOL_WINDOW, NP_RARE, np_run_with_params, &params,
        "the target ignores the dilation, and adds the extra element of SAME padding on the "
        "opposite side");
}

static void add_window_hypotheses(const pool_generator *generator)
{
    np_fault_hypothesis_list *list = generator->list;
    np_pool_params params = generator->original;
    params.ceil_mode ^= true;
    NP_ADD_HYPOTHESIS(
        list, NP_CAUSE_POOL_WINDOW, NP_COMMON, np_run_with_params, &params, "the target %s",
        params.ceil_mode ? "rounds the output's size up, as ceil_mode would" : "ignores ceil_mode");
    params = convert_overhang_to_padding(generator, true);
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_POOL_WINDOW, NP_RARE, np_run_with_params, &params,
                      "the target keeps a last window that starts in the padding");
    add_empty_window_hypotheses(generator);
    add_dropped_window_hypothesis(generator);
    params = generator->original;
    params.window = np_make_undilated_window(&params.pool.window);
    if (memcmp(params.window.dilations, generator->original.window.dilations,
               sizeof params.window.dilations) == 0) {
        return;
    }
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_POOL_WINDOW, NP_COMMON, np_run_with_params, &params,
                      "the target ignores the dilation");
    params.window = generator->original.window;
    memset(params.window.dilations, 0, sizeof params.window.dilations);
    NP_ADD_HYPOTHESIS(
        list, NP_CAUSE_POOL_WINDOW, NP_COMMON, np_run_with_params, &params,
        "the target ignores the dilation, but keeps the padding of the dilated kernel");
    add_undilated_same_hypotheses(generator);
}

void np_generate_pool_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    pool_generator generator = {list, *(const np_pool_params *)call->params,
                                call->x[0]->shape.rank - 2};
    generator.model_auto_pad = generator.original.window.auto_pad;
    generator.original.ceil_mode &= generator.model_auto_pad == NNPAR_PAD_EXPLICIT;
    generator.original.window = np_make_explicit_window(&generator.original.pool.window);
    add_fill_hypotheses(&generator);
    np_for_each_padding(&generator.original.window, generator.spatial, add_padding_hypotheses,
                        &generator);
    add_window_hypotheses(&generator);
}
