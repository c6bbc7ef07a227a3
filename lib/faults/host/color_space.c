/* Fault patterns of the conversion from a camera's or decoder's YUV frame to RGB. */
#include "faults/host/host_faults.h"
#include "faults/patterns/value_patterns.h"

#include <string.h>

typedef enum {
    BT601,
    BT709,
    BT2020,
    STANDARD_COUNT
} color_standard;

static const struct {
    const char *name;
    double red_weight; /* in the luma */
    double blue_weight;
} standards[] = {{"BT.601", 0.299, 0.114}, {"BT.709", 0.2126, 0.0722}, {"BT.2020", 0.2627, 0.0593}};

typedef struct {
    color_standard standard;
    bool is_limited; /* luma in 16..235 and chroma in 16..240, instead of 0..255 */
} yuv_format;

typedef enum {
    CHROMA_CORRECT,
    CHROMA_SWAPPED,
    CHROMA_DROPPED,
    NOT_DECODED
} chroma_fault;

typedef struct {
    np_image image;
    yuv_format frame;
    yuv_format decoder;
    chroma_fault fault;
    bool is_bgr; /* the model's channel order */
    bool is_unclamped;
    bool is_rounded;
} color_settings;

typedef struct {
    double channels[NP_RGB_CHANNEL_COUNT];
} color;

static constexpr double chroma_center = 128;
static constexpr double limited_black = 16;
static constexpr double limited_luma_gain = 219 / NP_MAX_PIXEL;
static constexpr double limited_chroma_gain = 224 / NP_MAX_PIXEL;

static color encode_yuv(yuv_format format, color rgb)
{
    double red_weight = standards[format.standard].red_weight;
    double blue_weight = standards[format.standard].blue_weight;
    double luma = red_weight * rgb.channels[0] + (1 - red_weight - blue_weight) * rgb.channels[1] +
                  blue_weight * rgb.channels[2];
    double gain = (format.is_limited ? limited_chroma_gain : 1) / 2;
    return (color){{format.is_limited ? limited_black + limited_luma_gain * luma : luma,
                    chroma_center + gain * (rgb.channels[2] - luma) / (1 - blue_weight),
                    chroma_center + gain * (rgb.channels[0] - luma) / (1 - red_weight)}};
}

static color decode_yuv(yuv_format format, color yuv)
{
    double red_weight = standards[format.standard].red_weight;
    double blue_weight = standards[format.standard].blue_weight;
    double luma =
        format.is_limited ? (yuv.channels[0] - limited_black) / limited_luma_gain : yuv.channels[0];
    double gain = (format.is_limited ? limited_chroma_gain : 1) / 2;
    double blue = luma + (yuv.channels[1] - chroma_center) * (1 - blue_weight) / gain;
    double red = luma + (yuv.channels[2] - chroma_center) * (1 - red_weight) / gain;
    return (color){{red,
                    (luma - red_weight * red - blue_weight * blue) / (1 - red_weight - blue_weight),
                    blue}};
}

static color reorder_channels(color pixel, bool is_bgr)
{
    return is_bgr ? (color){{pixel.channels[2], pixel.channels[1], pixel.channels[0]}} : pixel;
}

static color convert_pixel(const color_settings *settings, color pixel)
{
    color yuv = encode_yuv(settings->frame, reorder_channels(pixel, settings->is_bgr));
    if (settings->fault == NOT_DECODED) {
        return yuv;
    }
    if (settings->fault == CHROMA_SWAPPED) {
        yuv = (color){{yuv.channels[0], yuv.channels[2], yuv.channels[1]}};
    } else if (settings->fault == CHROMA_DROPPED) {
        yuv = (color){{yuv.channels[0], chroma_center, chroma_center}};
    }
    return reorder_channels(decode_yuv(settings->decoder, yuv), settings->is_bgr);
}

/* Row k holds the effect of input channel k on each channel, and the last row the offsets. */
typedef struct {
    double rows[NP_RGB_CHANNEL_COUNT + 1][NP_RGB_CHANNEL_COUNT];
} color_matrix;

/* The conversion is affine, so black and the unit colors determine it. */
static color_matrix compute_matrix(const color_settings *settings)
{
    color black = convert_pixel(settings, (color){});
    color_matrix matrix;
    for (int from = 0; from < NP_RGB_CHANNEL_COUNT; from++) {
        color unit = convert_pixel(settings, (color){{from == 0, from == 1, from == 2}});
        for (int to = 0; to < NP_RGB_CHANNEL_COUNT; to++) {
            matrix.rows[from][to] = unit.channels[to] - black.channels[to];
        }
        matrix.rows[NP_RGB_CHANNEL_COUNT][from] = black.channels[from];
    }
    return matrix;
}

/* Returns the edit's input as pixels, mapped by `matrix`. */
static const char *emit_matrix(np_graph_edit *edit, const np_image *image,
                               const color_matrix *matrix)
{
    constexpr int count = NP_RGB_CHANNEL_COUNT;
    double weights[count * count];
    memcpy(weights, matrix->rows, sizeof weights);
    np_permutation order = np_get_layout_permutation(image, edit->call->x[0]->shape.rank, true);
    np_permutation inverse = np_invert_permutation(&order);
    const char *x = np_edit_add_transpose(edit, np_emit_to_pixels(edit, image), &order);
    x = NP_EDIT_APPLY(
        edit, "MatMul", x,
        np_edit_add_values(edit, NNPAR_FLOAT32, &(np_shape){2, {count, count}}, weights));
    return NP_EDIT_APPLY(edit, "Add", np_edit_add_transpose(edit, x, &inverse),
                         np_emit_channel_values(edit, image->channel_axis, matrix->rows[count]));
}

static const char *emit_color_conversion(np_graph_edit *edit)
{
    const color_settings *settings = edit->hypothesis->settings;
    color_matrix matrix = compute_matrix(settings);
    const char *x = emit_matrix(edit, &settings->image, &matrix);
    if (!settings->is_unclamped) {
        x = NP_EDIT_APPLY(edit, "Clip", x, np_emit_float(edit, 0),
                          np_emit_float(edit, NP_MAX_PIXEL));
    }
    x = settings->is_rounded ? NP_EDIT_APPLY(edit, "Round", x) : x;
    return np_emit_from_pixels(edit, &settings->image, x);
}

/* The given input and the target's are both rounded to 8 bits, by decoders that may truncate. */
static void dither_pixels(const np_fault_hypothesis *hypothesis, const nnpar_tensor *, double gain,
                          uint64_t *seed, nnpar_tensor *tensor)
{
    const np_image *image = &((const color_settings *)hypothesis->settings)->image;
    size_t stride = np_get_image_channel_stride(image);
    double biases[NP_RGB_CHANNEL_COUNT];
    for (int c = 0; c < NP_RGB_CHANNEL_COUNT; c++) {
        biases[c] = np_draw_signed(seed) / 2;
    }
    for (size_t i = 0; i < tensor->count; i++) {
        size_t c = i / stride % NP_RGB_CHANNEL_COUNT;
        ((float *)tensor->data)[i] +=
            (float)(gain * image->scales[c] * (biases[c] + np_draw_signed(seed)));
    }
}

static void add_color_conversion(color_settings settings, np_fault_hypothesis_list *list)
{
    static const char *const faults[] = {
        [CHROMA_SWAPPED] =
            "the host converts YUV to RGB with U and V exchanged, as if NV12 were NV21",
        [CHROMA_DROPPED] = "the target's input is grayscale: it has the luma (Y) in each channel",
        [NOT_DECODED] = "the target's input is YUV, without a conversion to RGB"};
    static const char *const ranges[] = {"full-range (0..255)", "limited-range (16..235)"};
    char detail[160];
    np_format(detail, sizeof detail, "the host converts %s %s YUV to RGB as if it were %s %s",
              ranges[settings.frame.is_limited], standards[settings.frame.standard].name,
              ranges[settings.decoder.is_limited], standards[settings.decoder.standard].name);
    if (settings.fault == CHROMA_CORRECT && settings.frame.standard == settings.decoder.standard) {
        np_format(detail, sizeof detail, "the host converts %s YUV to RGB as if it were %s",
                  ranges[settings.frame.is_limited], ranges[settings.decoder.is_limited]);
    }
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_COLOR_SPACE, NP_RARE, np_run_emitted_nodes, &settings,
                      "%s", settings.fault == CHROMA_CORRECT ? detail : faults[settings.fault]);
    np_set_emit_callback(list, emit_color_conversion);
    if (list->status == NNPAR_OK) {
        list->items[list->count - 1].dither = dither_pixels;
    }
}

void np_generate_color_space_hypotheses(const np_image *image, np_fault_hypothesis_list *list)
{
    if (image->channel_count != NP_RGB_CHANNEL_COUNT) {
        return;
    }
    add_color_conversion((color_settings){*image, {BT601, true}, {BT601, false}}, list);
    add_color_conversion((color_settings){*image, {BT601, false}, {BT601, true}}, list);
    add_color_conversion((color_settings){*image, .fault = CHROMA_SWAPPED}, list);
    add_color_conversion((color_settings){*image, .fault = CHROMA_DROPPED}, list);
    for (int is_bgr = 0; is_bgr < 2; is_bgr++) {
        add_color_conversion((color_settings){*image, {BT601}, {BT709}, .is_bgr = is_bgr}, list);
        add_color_conversion((color_settings){*image, {BT709}, {BT601}, .is_bgr = is_bgr}, list);
        add_color_conversion((color_settings){*image, .fault = NOT_DECODED, .is_bgr = is_bgr},
                             list);
    }
}

/* With another fault, the decoder's format is the frame's. */
static void add_format_variant(color_settings settings, yuv_format frame, yuv_format decoder,
                               np_fault_hypothesis_list *list)
{
    bool is_same = frame.standard == decoder.standard && frame.is_limited == decoder.is_limited;
    settings.frame = frame;
    settings.decoder = decoder;
    if (is_same != (settings.fault == CHROMA_CORRECT)) {
        add_color_conversion(settings, list);
    }
}

void np_generate_color_space_variants(const np_fault_hypothesis *hypothesis, const nnpar_tensor *,
                                      np_fault_hypothesis_list *list)
{
    if (hypothesis->emit != emit_color_conversion) {
        return;
    }
    const color_settings *base = hypothesis->settings;
    color_settings variants[] = {*base, *base, *base};
    variants[0].is_bgr = !base->is_bgr;
    variants[1].is_unclamped = !base->is_unclamped;
    variants[2].is_rounded = !base->is_rounded;
    for (size_t i = 0; i < NP_COUNT(variants); i++) {
        add_color_conversion(variants[i], list);
    }
    /* Bit 0 selects the frame's format, and bit 1 the decoder's. */
    for (unsigned changed = 1; changed <= 3; changed++) {
        yuv_format frame = base->frame;
        yuv_format decoder = base->decoder;
        add_format_variant(*base, (yuv_format){frame.standard, frame.is_limited != (changed & 1)},
                           (yuv_format){decoder.standard, decoder.is_limited != (changed >> 1)},
                           list);
        for (int step = 1; step < STANDARD_COUNT; step++) {
            frame.standard = (frame.standard + (changed & 1)) % STANDARD_COUNT;
            decoder.standard = (decoder.standard + (changed >> 1)) % STANDARD_COUNT;
            add_format_variant(*base, frame, decoder, list);
        }
    }
}

static color_matrix get_fitted_matrix(const np_fault_hypothesis *hypothesis)
{
    color_matrix matrix;
    memcpy(&matrix, hypothesis->fit_parameters.values, sizeof matrix);
    return matrix;
}

static const char *emit_fitted_matrix(np_graph_edit *edit)
{
    const np_image *image = edit->hypothesis->settings;
    color_matrix matrix = get_fitted_matrix(edit->hypothesis);
    return np_emit_from_pixels(edit, image, emit_matrix(edit, image, &matrix));
}

static void describe_fitted_matrix(np_text *text, const np_fault_hypothesis *hypothesis)
{
    color_matrix matrix = get_fitted_matrix(hypothesis);
    np_text_printf(text, "the target's input mixes the color channels (a, b, c), in 0..255, to ");
    for (int c = 0; c < NP_RGB_CHANNEL_COUNT; c++) {
        np_text_printf(text,
                       "%s" NP_PARAMETER("%.3f a %+.3f b %+.3f c %+.1f"),
                       c > 0 ? ", " : "", matrix.rows[0][c], matrix.rows[1][c], matrix.rows[2][c],
                       matrix.rows[3][c]);
    }
    np_text_printf(text, " (fitted)");
}

void np_add_color_matrix(const np_image *image, const np_fault_hypothesis *start,
                         np_fault_hypothesis_list *list)
{
    if (image->channel_count != NP_RGB_CHANNEL_COUNT) {
        return;
    }
    bool has_start = start && start->emit == emit_color_conversion;
    color_matrix matrix = compute_matrix(has_start ? start->settings : &(color_settings){});
    double values[sizeof matrix / sizeof(double)];
    memcpy(values, &matrix, sizeof matrix);
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_COLOR_SPACE, NP_FITTED, np_run_emitted_nodes, image,
                      "the target's input mixes the color channels");
    np_set_emit_callback(list, emit_fitted_matrix);
    np_add_fitted_values(list,
                         (np_fit_parameters){NP_RGB_CHANNEL_COUNT + 1, NP_RGB_CHANNEL_COUNT,
                                             .typical_scales = {1, 1, 1, NP_MAX_PIXEL / 2},
                                             describe_fitted_matrix,
                                             np_get_image_channel_stride(image)},
                         values);
}
