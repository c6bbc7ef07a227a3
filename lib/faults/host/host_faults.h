/*
 * Hypotheses of what the host application or the calibration did to a tensor.
 *
 * A family generates a few members that cover its parameters coarsely. The search then refines the
 * nearest one through its variants, which differ from it in one parameter.
 */
#ifndef NP_FAULTS_HOST_HOST_FAULTS_H
#define NP_FAULTS_HOST_HOST_FAULTS_H

#include "faults/host/image.h"
#include "kernels/metrics.h"

/* Returns whether `node` computes an output of the graph, and the host's reading of that output, or
 * an end node before `node`, has the same effect as a cause of `kind` at `node`. */
bool np_may_be_host_fault(np_cause_kind kind, const nnpar_node *node);

/* Each adds nothing if `hypothesis` is of another family. */
typedef void np_variant_generator(const np_fault_hypothesis *hypothesis, const nnpar_tensor *input,
                                  np_fault_hypothesis_list *list);
np_variant_generator np_generate_normalization_variants, np_generate_color_space_variants,
    np_generate_geometry_variants, np_generate_row_stride_variants, np_generate_range_variants;

/* `image` is NULL if `input` is no image. `is_exhaustive` adds the rarer members. */
void np_generate_signedness_hypotheses(const nnpar_tensor *input, const np_image *image,
                                       np_fault_hypothesis_list *list);
void np_generate_reinterpret_hypotheses(const nnpar_tensor *input, const np_image *image,
                                        bool is_exhaustive, np_fault_hypothesis_list *list);
void np_generate_row_stride_hypotheses(const np_image *image, bool is_exhaustive,
                                       np_fault_hypothesis_list *list);
void np_generate_color_space_hypotheses(const np_image *image, np_fault_hypothesis_list *list);
void np_generate_geometry_hypotheses(const nnpar_tensor *input, const np_image *image,
                                     bool is_exhaustive, np_fault_hypothesis_list *list);

/* Adds any affine map of an RGB pixel, whose fit starts from the conversion `start`. If that is
 * NULL or of another family, it starts from the identity. */
void np_add_color_matrix(const np_image *image, const np_fault_hypothesis *start,
                         np_fault_hypothesis_list *list);

/* R and B are exchanged in the pixels, before a normalization that differs between them. */
void np_generate_pixel_swap_hypothesis(const np_image *image, np_fault_hypothesis_list *list);

/* Adds two input faults at once, in preprocessing order, unless they exclude each other. The
 * settings of both must be in the list's arena. */
void np_add_fault_pair(const np_fault_hypothesis *a, const np_fault_hypothesis *b,
                       np_fault_hypothesis_list *list);

/* The pair that `convert --fix` can compensate. Returns false if `normalization` is no known one.
 */
bool np_add_swapped_normalization(const np_fault_hypothesis *normalization,
                                  np_fault_hypothesis_list *list);

/* A quantizer: clamps to [min, max], and rounds to multiples of `step` unless that is 0. */
typedef struct np_calibrated_range {
    double min;
    double max;
    double step;
} np_calibrated_range;

/* Adds quant.clipping or quant.range_too_wide, whichever loses more of the float32 tensor `x`, for
 * a graph input or a node's only output. Adds nothing if the range suits `x`. */
void np_add_range_hypothesis(const nnpar_tensor *x, np_calibrated_range range, int bits,
                             np_fault_hypothesis_list *list);

/* Adds quant.shared_scale for a Concat whose values span `whole`, and are rounded to `step`. */
void np_add_shared_scale_hypothesis(double step, const char *operand_name, np_range operand,
                                    np_range whole, np_fault_hypothesis_list *list);

/* Adds the 8-bit ranges that a calibration with another normalization gives. */
void np_generate_range_hypotheses(const nnpar_tensor *input, np_fault_hypothesis_list *list);

#endif
