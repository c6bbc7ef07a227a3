/* Runs one verification trial: both graphs on one sample. */
#ifndef NP_TRANSFORM_VERIFY_EQUIVALENCE_RUN_H
#define NP_TRANSFORM_VERIFY_EQUIVALENCE_RUN_H

#include "transform/verify/output_tolerance.h"
#include "transform/verify/samples.h"
#include "transform/verify/verify.h"

/* In ascending order of significance. */
typedef enum np_outcome {
    NP_NOT_RUN,
    NP_UNSTABLE, /* every layer matches, but the model amplifies rounding error beyond tolerance */
    NP_MATCHES,
    NP_FLIPPED,
    NP_DIFFERS
} np_outcome;

typedef struct np_output_trial {
    np_outcome outcome;
    np_tensor_difference difference;
} np_output_trial;

typedef struct np_trial {
    np_output_trial *outputs; /* caller-allocated, one per output of the derived graph */
    bool is_rejected;         /* the original graph failed on the sample */
    bool differs;
    size_t inner_count;           /* intermediate tensors compared instead of unrunnable outputs */
    uint64_t data_shape_hash;     /* hash of the data-dependent shapes; 0 if none */
    char reason[NP_MESSAGE_SIZE]; /* for a rejection, a mismatch or skipped outputs */
} np_trial;

nnpar_status np_run_trial(nnpar_context *ctx, const np_verify_request *request,
                          const np_sample *sample, np_trial *trial);

#endif
