/* Defines the internal representation of nnpar_conversion. */
#ifndef NP_JOBS_CONVERT_CONVERT_H
#define NP_JOBS_CONVERT_CONVERT_H

#include "analysis/shape_inference.h"
#include "transform/verify/verify.h"

enum {
    NP_MAIN_PART,
    NP_REMAINDER,
    NP_PART_COUNT
};

typedef struct np_converted_partition {
    nnpar_graph *graph; /* derived from the original; NULL if there is no remainder */
    np_analysis analysis;
    np_verification verification;
    const nnpar_note **notes; /* of all its passes, in order */
    size_t note_count;
    const nnpar_value **removed_inputs; /* of the original; in the arena of `analysis` */
    size_t removed_input_count;
} np_converted_partition;

struct nnpar_conversion {
    nnpar_graph *original;
    np_converted_partition parts[NP_PART_COUNT];
    nnpar_tier tier;
    bool is_approximate;
    size_t remaining_error_count; /* rule violations, and `engine_fault_count` */
    bool is_engine_tested;
    size_t engine_fault_count;
    np_warnings warnings;
};

#endif
