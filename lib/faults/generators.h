/* Declares the hypothesis generators and their shared helpers. */
#ifndef NP_FAULTS_GENERATORS_H
#define NP_FAULTS_GENERATORS_H

#include "faults/emit.h"
#include "kernels/window.h"
#include "numerics/scheme.h"

#define NP_DECLARE_GENERATOR(generator, op_types) np_hypothesis_generator generator;
#define NP_DECLARE_ROW_GENERATOR(enumerator, name, scope, ...) \
    __VA_OPT__(NP_DECLARE_GENERATOR(__VA_ARGS__))
NP_CAUSE_KINDS(NP_DECLARE_ROW_GENERATOR)

np_hypothesis_generator np_generate_truncated_resize_hypothesis, np_generate_resize_tie_hypotheses;

/* Adds the hypotheses that the bias or the reference output `y` exceeds int32 under `scheme`.
 * `dumped` is the target's version of `y`, or NULL. */
void np_generate_int32_range_hypotheses(const np_call *call, const nnpar_tensor *y,
                                        const nnpar_tensor *dumped, const np_scheme *scheme,
                                        np_fault_hypothesis_list *list);

/* The float16 conversion behavior of a target. */
typedef struct np_float16_behavior {
    bool saturates; /* clamps to 65504 instead of overflowing to Inf */
    bool flushes;   /* flushes subnormal values to zero */
    bool rounds;    /* also rounds values in the normal range */
} np_float16_behavior;

float np_simulate_float16(np_float16_behavior range, double value);

/* Adds the nodes that compute np_simulate_float16() for each element of the float32 tensor `x`. */
const char *np_emit_float16(np_graph_edit *edit, np_float16_behavior range, const char *x);

typedef struct np_list_text {
    char text[160];
} np_list_text;

/* Formats a list as "[1, 0, 2]". */
np_list_text np_format_integers(const int64_t *values, size_t count);
np_list_text np_format_axes(const int *axes, int count);
/* Uses ONNX order: all begin pads, then all end pads. */
np_list_text np_format_pads(const nnpar_window *window, int spatial);

/* Returns the window parameters with auto_pad resolved to explicit pads. */
nnpar_window np_make_explicit_window(const np_window *window);

typedef void np_padding_visitor(void *user_data, const nnpar_window *moved,
                                np_likelihood likelihood);

/* Visits each distinct alternative to the padding of `original`. */
void np_for_each_padding(const nnpar_window *original, int spatial, np_padding_visitor *visit,
                         void *user_data);

/* Sets the dilations to 1, and reduces the pads to preserve the output shape. */
nnpar_window np_make_undilated_window(const np_window *window);

/* Makes the fill value a fit parameter of the last hypothesis. */
void np_add_fill_parameter(np_fault_hypothesis_list *list);

/* Replaces the padding of `window` by a Pad in `mode` on input 0. The fill value is fit parameter 0
 * if there is one, otherwise 0. */
nnpar_status np_apply_explicit_pad(np_patched_call *patched, nnpar_window *window,
                                   const char *mode);

/* Adds the same Pad to an edit, and returns the name of its result. */
const char *np_emit_explicit_pad(np_graph_edit *edit, nnpar_window *window, const char *mode);

#endif
