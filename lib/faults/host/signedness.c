/* Fault patterns that confuse uint8 and int8 input data. */
#include "faults/host/host_faults.h"

#include <math.h>

static constexpr double half_range = 128;

typedef struct {
    np_image encoding;
    double lower_shift; /* added to the pixels 0..127 */
    double upper_shift; /* added to the pixels 128..255 */
    bool saturates;     /* to 0..255, afterwards */
} signedness_settings;

static const char *emit_signedness(np_graph_edit *edit)
{
    const signedness_settings *settings = edit->hypothesis->settings;
    const char *x = np_emit_to_pixels(edit, &settings->encoding);
    const char *is_upper = NP_EDIT_APPLY(edit, "Greater", x, np_emit_float(edit, half_range - 0.5));
    const char *jump = np_emit_float(edit, settings->upper_shift - settings->lower_shift);
    x = NP_EDIT_APPLY(edit, "Add", x, np_emit_float(edit, settings->lower_shift));
    jump = NP_EDIT_APPLY(edit, "Mul", np_edit_add_cast(edit, is_upper, NNPAR_FLOAT32), jump);
    x = NP_EDIT_APPLY(edit, "Add", x, jump);
    if (settings->saturates) {
        x = NP_EDIT_APPLY(edit, "Clip", x, np_emit_float(edit, 0),
                          np_emit_float(edit, NP_MAX_PIXEL));
    }
    return np_emit_from_pixels(edit, &settings->encoding, x);
}

static void add_signedness(signedness_settings settings, const char *detail,
                           np_fault_hypothesis_list *list)
{
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_SIGNEDNESS, NP_RARE, np_run_emitted_nodes, &settings,
                      "%s", detail);
    np_set_emit_callback(list, emit_signedness);
}

void np_generate_signedness_hypotheses(const nnpar_tensor *input, const np_image *image,
                                       np_fault_hypothesis_list *list)
{
    static const char flipped_sign_bit[] =
        "the input is cast from uint8 to int8, or the reverse, without the offset of 128, so the "
        "lower and upper halves of its range are exchanged";
    bool is_float = input->dtype == NNPAR_FLOAT32;
    if (!is_float && input->dtype != NNPAR_UINT8 && input->dtype != NNPAR_INT8) {
        return;
    }
    np_image quantized = np_make_quantized_encoding(input);
    const np_image *encoding = image ? image : &quantized;
    add_signedness((signedness_settings){*encoding, half_range, -half_range}, flipped_sign_bit,
                   list);
    if (fabs(quantized.scales[0] / encoding->scales[0] - 1) > 1 / NP_MAX_PIXEL) {
        add_signedness((signedness_settings){quantized, half_range, -half_range}, flipped_sign_bit,
                       list);
    }
    add_signedness((signedness_settings){*encoding, half_range, half_range, true},
                   "the input is converted from uint8 to int8 without the offset of 128, so the "
                   "upper half of its range saturates",
                   list);
    add_signedness((signedness_settings){*encoding, -half_range, -half_range, true},
                   "the input is converted from int8 to uint8 without the offset of 128, so the "
                   "lower half of its range saturates",
                   list);
    if (is_float) {
        add_signedness(
            (signedness_settings){*encoding, 0, -2 * half_range},
            "the input's uint8 values are read as int8, so those over 127 become negative", list);
        add_signedness((signedness_settings){*encoding, 2 * half_range, 0},
                       "the input's int8 values are read as uint8, so the negative ones exceed 127",
                       list);
    }
}
