/* Fault patterns of fitting a frame to the input's size: stretch, letterbox, crop, flip, rotate. */
#include "faults/host/host_faults.h"

#include <math.h>

static constexpr int64_t MIN_FRAME_SIDE = 4;
static constexpr double yolo_fill = 114;

/* By axis: rows, then columns. */
typedef struct {
    int64_t begin[2];
    int64_t size[2];
} rectangle;

typedef struct {
    np_image image;
    rectangle frame;                    /* the given input without its letterbox padding */
    rectangle source;                   /* the part of the frame that the target has */
    rectangle destination;              /* where the target has it */
    double fill[NP_MAX_COLOR_CHANNELS]; /* pixel values; fit parameter 0 replaces them */
    size_t mode;
} geometry_settings;

static const char *const resize_modes[] = {"linear", "nearest", "cubic"};

static rectangle get_bounds(const np_image *image)
{
    return (rectangle){.size = {image->height, image->width}};
}

static bool has_same_size(const rectangle *a, const rectangle *b)
{
    return a->size[0] == b->size[0] && a->size[1] == b->size[1];
}

static const char *emit_geometry(np_graph_edit *edit)
{
    const geometry_settings *settings = edit->hypothesis->settings;
    const np_fit_parameters *fitted = &edit->hypothesis->fit_parameters;
    const np_image *image = &settings->image;
    const rectangle *source = &settings->source;
    const rectangle *destination = &settings->destination;
    np_shape sizes = edit->call->x[0]->shape;
    const char *fill = fitted->count > 0
                           ? np_emit_float(edit, fitted->values[0])
                           : np_emit_channel_values(edit, image->channel_axis, settings->fill);
    const char *x = NP_EDIT_APPLY(edit, "Sub", np_emit_to_pixels(edit, image), fill);
    for (int i = 0; i < 2; i++) {
        x = np_emit_axis_slice(edit, x, image->row_axis + i, source->begin[i],
                               source->begin[i] + source->size[i]);
        sizes.dims[image->row_axis + i] = destination->size[i];
    }
    if (!has_same_size(source, destination)) {
        np_edit_node *resize =
            NP_EDIT_ADD_NODE(edit, "Resize", x, nullptr, nullptr,
                             np_edit_add_ints(edit, sizes.dims, (size_t)sizes.rank));
        np_edit_set_string(edit, resize, "mode", resize_modes[settings->mode]);
        x = resize->outputs[0];
    }
    for (int i = 0; i < 2; i++) {
        int64_t after = get_bounds(image).size[i] - destination->begin[i] - destination->size[i];
        x = np_emit_axis_pad(edit, x, sizes.rank, image->row_axis + i, destination->begin[i], after)
                ->outputs[0];
    }
    return np_emit_from_pixels(edit, image, NP_EDIT_APPLY(edit, "Add", x, fill));
}

/* Returns the element at `index` minus the mean of its four neighbors in the destination. */
static double measure_detail(const geometry_settings *settings, const float *data, size_t index,
                             const int64_t position[2])
{
    const np_image *image = &settings->image;
    const rectangle *destination = &settings->destination;
    size_t pixel_stride = np_is_image_interleaved(image) ? (size_t)image->channel_count : 1;
    double detail = 0;
    for (int i = 0; i < 2; i++) {
        size_t stride = pixel_stride * (i == 0 ? (size_t)image->width : 1);
        int64_t offset = position[i] - destination->begin[i];
        if (offset < 0 || offset >= destination->size[i]) {
            return NAN;
        }
        detail += offset > 0 ? data[index] - data[index - stride] : 0;
        detail += offset + 1 < destination->size[i] ? data[index] - data[index + stride] : 0;
    }
    return detail / 4;
}

/* The host resized the original frame, whose finest detail the given input has lost or aliased. So
 * the target's frame may be sharper or softer, and differs at random by as much. */
static void dither_detail(const np_fault_hypothesis *hypothesis, const nnpar_tensor *source,
                          double gain, uint64_t *seed, nnpar_tensor *tensor)
{
    const geometry_settings *settings = hypothesis->settings;
    const np_image *image = &settings->image;
    size_t pixel_stride = np_is_image_interleaved(image) ? (size_t)image->channel_count : 1;
    size_t channel_stride = np_get_image_channel_stride(image);
    double sharpening = np_draw_signed(seed);
    for (size_t i = 0; i < tensor->count; i++) {
        int64_t pixel = (int64_t)(i / pixel_stride);
        double detail = measure_detail(
            settings, source->data, i,
            (const int64_t[]){pixel / image->width % image->height, pixel % image->width});
        double step = image->scales[i / channel_stride % (size_t)image->channel_count];
        double noise =
            detail * (sharpening + 2 * np_draw_signed(seed)) + step * np_draw_signed(seed);
        ((float *)tensor->data)[i] += isnan(noise) ? 0 : (float)(gain * noise);
    }
}

typedef struct {
    char text[320];
} geometry_text;

static geometry_text format_geometry(const geometry_settings *settings, double fill)
{
    rectangle bounds = get_bounds(&settings->image);
    const rectangle *source = &settings->source;
    const rectangle *destination = &settings->destination;
    geometry_text action;
    if (!has_same_size(destination, &bounds)) {
        np_format(
            action.text, sizeof action.text,
            "letterboxes the frame to %lld rows and %lld columns at row %lld and column %lld, "
            "with the pixel value " NP_PARAMETER("%.4g")
            " as padding",
            (long long)destination->size[0], (long long)destination->size[1],
            (long long)destination->begin[0], (long long)destination->begin[1], fill);
    } else if (has_same_size(source, &settings->frame)) {
        np_format(action.text, sizeof action.text, "stretches the frame to the whole input");
    } else {
        np_format(action.text, sizeof action.text,
                  "crops the frame to " NP_PUBLIC("%.0f")
                  "%% of its height and " NP_PUBLIC("%.0f")
                  "%% of its width, and resizes that to the whole input",
                  100.0 * (double)source->size[0] / (double)settings->frame.size[0],
                  100.0 * (double)source->size[1] / (double)settings->frame.size[1]);
    }
    geometry_text result;
    const rectangle *frame = &settings->frame;
    np_format(
        result.text, sizeof result.text,
        has_same_size(frame, &bounds)
            ? "the host %s; in the given input, the frame fills all %lld rows and %lld columns"
            : "the host %s; the given input is letterboxed, with %lld rows and %lld columns "
              "at row %lld and column %lld",
        action.text, (long long)frame->size[0], (long long)frame->size[1],
        (long long)frame->begin[0], (long long)frame->begin[1]);
    return result;
}

static void describe_fitted_fill(np_text *text, const np_fault_hypothesis *hypothesis)
{
    double fill = rint(100 * hypothesis->fit_parameters.values[0]) / 100 + 0.0;
    np_text_printf(text, "%s", format_geometry(hypothesis->settings, fill).text);
}

static bool contains_rectangle(const rectangle *outer, const rectangle *inner)
{
    bool contains = true;
    for (int i = 0; i < 2; i++) {
        contains &= inner->size[i] >= MIN_FRAME_SIDE && inner->begin[i] >= outer->begin[i] &&
                    inner->begin[i] + inner->size[i] <= outer->begin[i] + outer->size[i];
    }
    return contains;
}

static void add_geometry(geometry_settings settings, np_likelihood likelihood,
                         np_fault_hypothesis_list *list)
{
    rectangle bounds = get_bounds(&settings.image);
    bool is_identity =
        has_same_size(&settings.source, &bounds) && has_same_size(&settings.destination, &bounds);
    if (!is_identity && contains_rectangle(&settings.frame, &settings.source) &&
        contains_rectangle(&bounds, &settings.destination)) {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_GEOMETRY, likelihood, np_run_emitted_nodes,
                          &settings, "%s", format_geometry(&settings, settings.fill[0]).text);
        np_set_emit_callback(list, emit_geometry);
        if (list->status == NNPAR_OK && !has_same_size(&settings.source, &settings.destination)) {
            list->items[list->count - 1].dither = dither_detail;
        }
    }
}

static geometry_settings replace_fill(geometry_settings settings, double fill)
{
    for (int c = 0; c < NP_MAX_COLOR_CHANNELS; c++) {
        settings.fill[c] = fill;
    }
    return settings;
}

/* Whether a row (axis 0) or column has only the color of the pixel at `corner_index`. */
static bool is_line_uniform(const nnpar_tensor *input, const np_image *image, int axis,
                            int64_t line, int64_t corner_index)
{
    size_t channel_stride = np_get_image_channel_stride(image);
    size_t pixel_stride = np_is_image_interleaved(image) ? (size_t)image->channel_count : 1;
    for (int64_t i = 0; i < (axis == 0 ? image->width : image->height); i++) {
        size_t index = (size_t)(axis == 0 ? line * image->width + i : i * image->width + line);
        for (size_t c = 0; c < (size_t)image->channel_count; c++) {
            if (np_tensor_get_double(input, index * pixel_stride + c * channel_stride) !=
                np_tensor_get_double(input,
                                     (size_t)corner_index * pixel_stride + c * channel_stride)) {
                return false;
            }
        }
    }
    return true;
}

/* Sets `frame`, `source` and `fill` from the uniform borders of the first image in the batch. */
static void detect_letterbox(const nnpar_tensor *input, geometry_settings *settings)
{
    const np_image *image = &settings->image;
    int64_t last = image->height * image->width - 1;
    int64_t corner_index = last;
    rectangle frame = get_bounds(image);
    for (int axis = 0; axis < 2; axis++) {
        int64_t end = frame.size[axis];
        while (end > 0 && is_line_uniform(input, image, axis, end - 1, last)) {
            end--;
        }
        while (frame.begin[axis] < end &&
               is_line_uniform(input, image, axis, frame.begin[axis], 0)) {
            frame.begin[axis]++;
            corner_index = 0;
        }
        frame.size[axis] = end - frame.begin[axis];
    }
    settings->frame = settings->source = frame;
    size_t pixel_stride = np_is_image_interleaved(image) ? (size_t)image->channel_count : 1;
    for (size_t c = 0; c < (size_t)image->channel_count; c++) {
        double value = np_tensor_get_double(input, (size_t)corner_index * pixel_stride +
                                                       c * np_get_image_channel_stride(image));
        settings->fill[c] = (value - image->offsets[c]) / image->scales[c];
    }
}

/* Returns the centered part of `outer` with the given fractions of its height and width. */
static rectangle center_rectangle(const rectangle *outer, double height_fraction,
                                  double width_fraction)
{
    rectangle inner;
    for (int i = 0; i < 2; i++) {
        double fraction = fmin(i == 0 ? height_fraction : width_fraction, 1);
        inner.size[i] = llrint(fraction * (double)outer->size[i]);
        inner.begin[i] = outer->begin[i] + (outer->size[i] - inner.size[i]) / 2;
    }
    return inner;
}

/* The ratio of the frame's aspect ratio to the input's. */
static double get_relative_aspect(const np_image *image, double frame_aspect)
{
    return frame_aspect * (double)image->height / (double)image->width;
}

static void add_faults_of_letterboxed_input(geometry_settings given, np_fault_hypothesis_list *list)
{
    const rectangle *frame = &given.frame;
    rectangle bounds = get_bounds(&given.image);
    double aspect =
        get_relative_aspect(&given.image, (double)frame->size[1] / (double)frame->size[0]);
    geometry_settings settings = given;
    settings.destination = bounds;
    add_geometry(settings, NP_RARE, list);
    settings.source = center_rectangle(frame, aspect, 1 / aspect);
    add_geometry(settings, NP_RARE, list);
    settings = given;
    settings.destination = *frame;
    add_geometry(replace_fill(settings, given.fill[0] < 1 ? yolo_fill : 0), NP_RARE, list);
    add_geometry(replace_fill(settings, given.fill[0] < 127 ? 128 : yolo_fill), NP_RARE, list);
    for (int alignment = 0; alignment <= 2; alignment++) { /* in halves of the padding */
        for (int i = 0; i < 2; i++) {
            settings.destination.begin[i] = (bounds.size[i] - frame->size[i]) * alignment / 2;
        }
        if (settings.destination.begin[0] != frame->begin[0] ||
            settings.destination.begin[1] != frame->begin[1]) {
            add_geometry(settings, NP_RARE, list);
        }
    }
}

static void add_faults_of_stretched_input(geometry_settings given, bool is_exhaustive,
                                          np_fault_hypothesis_list *list)
{
    constexpr size_t common_aspect_count = 3;
    constexpr double imagenet_crop_fraction = 224.0 / 256;
    static const double aspects[] = {16.0 / 9, 4.0 / 3, 3.0 / 4, 3.0 / 2,  5.0 / 4,
                                     2,        1,       2.0 / 3, 9.0 / 16, 21.0 / 9};
    rectangle bounds = get_bounds(&given.image);
    given = replace_fill(given, yolo_fill);
    given.frame = given.source = given.destination = bounds;
    geometry_settings cropped = given;
    cropped.source = center_rectangle(&bounds, imagenet_crop_fraction, imagenet_crop_fraction);
    add_geometry(cropped, NP_RARE, list);
    for (size_t i = 0; i < (is_exhaustive ? NP_COUNT(aspects) : common_aspect_count); i++) {
        double aspect = get_relative_aspect(&given.image, aspects[i]);
        cropped.source = center_rectangle(&bounds, aspect, 1 / aspect);
        add_geometry(cropped, NP_RARE, list);
        geometry_settings letterboxed = given;
        letterboxed.destination = center_rectangle(&bounds, 1 / aspect, aspect);
        add_geometry(letterboxed, NP_RARE, list);
        add_geometry(replace_fill(letterboxed, 0), NP_RARE, list);
        letterboxed.destination.begin[0] = letterboxed.destination.begin[1] = 0;
        add_geometry(letterboxed, NP_RARE, list);
        if (is_exhaustive) {
            add_geometry(replace_fill(letterboxed, 0), NP_RARE, list);
        }
    }
}

typedef struct {
    int row_axis;
    bool is_reversed[2];
    bool is_transposed; /* afterwards */
} orientation_settings;

static const char *emit_orientation(np_graph_edit *edit)
{
    const orientation_settings *settings = edit->hypothesis->settings;
    const np_shape *shape = &edit->call->x[0]->shape;
    const char *x = edit->inputs[0];
    for (int i = 0; i < 2; i++) {
        size_t length = (size_t)shape->dims[settings->row_axis + i];
        int64_t *indices = np_edit_allocate(edit, length, sizeof *indices);
        for (size_t k = 0; indices && k < length; k++) {
            indices[k] = (int64_t)(length - 1 - k);
        }
        if (indices && settings->is_reversed[i]) {
            x = np_edit_add_gather(edit, x, settings->row_axis + i, indices, length);
        }
    }
    np_permutation swap =
        np_make_swap_permutation(shape->rank, settings->row_axis, settings->row_axis + 1);
    return settings->is_transposed ? np_edit_add_transpose(edit, x, &swap) : x;
}

static void add_orientations(const np_image *image, np_fault_hypothesis_list *list)
{
    const struct {
        orientation_settings settings;
        const char *name;
    } orientations[] = {
        {{image->row_axis, {false, true}}, "mirrored from left to right"},
        {{image->row_axis, {true, false}}, "mirrored from top to bottom"},
        {{image->row_axis, {true, true}}, "rotated by 180 degrees"},
        {{image->row_axis, {true, false}, true}, "rotated clockwise by 90 degrees"},
        {{image->row_axis, {false, true}, true}, "rotated counterclockwise by 90 degrees"},
    };
    for (size_t i = 0; i < NP_COUNT(orientations); i++) {
        if (!orientations[i].settings.is_transposed || image->height == image->width) {
            NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_GEOMETRY, NP_RARE, np_run_emitted_nodes,
                              &orientations[i].settings, "the target's input is %s",
                              orientations[i].name);
            np_set_emit_callback(list, emit_orientation);
        }
    }
}

void np_generate_geometry_hypotheses(const nnpar_tensor *input, const np_image *image,
                                     bool is_exhaustive, np_fault_hypothesis_list *list)
{
    geometry_settings given = {*image};
    rectangle bounds = get_bounds(image);
    detect_letterbox(input, &given);
    if (contains_rectangle(&bounds, &given.frame) && !has_same_size(&given.frame, &bounds)) {
        add_faults_of_letterboxed_input(given, list);
    } else {
        add_faults_of_stretched_input(given, is_exhaustive, list);
    }
    add_orientations(image, list);
}

/* Resizes and moves the crop or the letterboxed frame, along the axes that it doesn't fill. */
static void add_rectangle_variants(const geometry_settings *base, bool is_crop,
                                   np_fault_hypothesis_list *list)
{
    rectangle outer = is_crop ? base->frame : get_bounds(&base->image);
    int64_t large_step = NP_MAX(NP_MAX(outer.size[0], outer.size[1]) / 64, 1);
    /* The changes of `begin` and `size`, which are also tried in reverse. */
    const int64_t changes[][2] = {
        {1, 0}, {0, 1}, {-1, 1}, {-1, 2}, {-2 * large_step, 4 * large_step}, {0, 2 * large_step}};
    for (size_t k = 0; k < 2 * NP_COUNT(changes); k++) {
        geometry_settings variant = *base;
        rectangle *inner = is_crop ? &variant.source : &variant.destination;
        for (int i = 0; i < 2; i++) {
            int64_t sign = inner->size[i] == outer.size[i] ? 0 : k % 2 == 0 ? 1 : -1;
            inner->begin[i] += sign * changes[k / 2][0];
            inner->size[i] += sign * changes[k / 2][1];
        }
        add_geometry(variant, NP_RARE, list);
    }
}

void np_generate_geometry_variants(const np_fault_hypothesis *hypothesis, const nnpar_tensor *,
                                   np_fault_hypothesis_list *list)
{
    static const double fills[] = {0, yolo_fill, 128, NP_MAX_PIXEL};
    if (hypothesis->emit != emit_geometry) {
        return;
    }
    geometry_settings base = *(const geometry_settings *)hypothesis->settings;
    rectangle bounds = get_bounds(&base.image);
    bool is_padded = !has_same_size(&base.destination, &bounds);
    base = hypothesis->fit_parameters.count > 0
               ? replace_fill(base, rint(hypothesis->fit_parameters.values[0]) + 0.0)
               : base;
    for (size_t i = 1;
         i < NP_COUNT(resize_modes) && !has_same_size(&base.source, &base.destination); i++) {
        geometry_settings variant = base;
        variant.mode = (base.mode + i) % NP_COUNT(resize_modes);
        add_geometry(variant, NP_RARE, list);
    }
    if (is_padded || !has_same_size(&base.source, &base.frame)) {
        add_rectangle_variants(&base, !is_padded, list);
    }
    if (!is_padded) {
        return;
    }
    for (size_t i = 0; i < NP_COUNT(fills); i++) {
        add_geometry(replace_fill(base, fills[i]), NP_RARE, list);
    }
    geometry_settings zero_padded = base; /* after the normalization */
    for (int c = 0; c < NP_MAX_COLOR_CHANNELS; c++) {
        zero_padded.fill[c] = 0.0 - base.image.offsets[c] / base.image.scales[c];
    }
    add_geometry(zero_padded, NP_RARE, list);
    add_geometry(base, NP_FITTED, list);
    np_add_fit_parameters(
        list, &(np_fit_parameters){1, .typical_scales = {NP_MAX_PIXEL / 4}, describe_fitted_fill},
        base.fill);
}
