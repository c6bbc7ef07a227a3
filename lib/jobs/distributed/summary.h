/* Defines the messages of a distributed comparison: summary, replay request and response. */
#ifndef NP_JOBS_DISTRIBUTED_SUMMARY_H
#define NP_JOBS_DISTRIBUTED_SUMMARY_H

#include "jobs/distributed/serialize.h"
#include "jobs/samples/comparison_set.h"

/* The comparison of one sample, without tensor data. A deserialized summary is allocated in the
 * serializer's arena and borrows the graph. Its hypotheses support only np_is_fitted() and
 * np_encode_input_transform(): callbacks and settings are not serialized, so a replay searches
 * again. */
typedef struct np_summary {
    const char *name; /* may be NULL */
    const char *stage;
    uint32_t input_fingerprint;
    nnpar_comparison *comparison;
} np_summary;

/* When writing, the layers of findings are always included, and `layer_mask` (by layer index, may
 * be NULL) selects additional ones. When reading, `summary` must be zero-initialized. */
void np_serialize_summary(np_serializer *serializer, np_summary *summary, const bool *layer_mask);

/* Requests a replay of a proven cause from one sample on another sample. */
typedef struct np_request {
    size_t index; /* index among the pending requests */
    np_summary source;
    size_t finding_index;
    np_summary destination;
} np_request;

void np_serialize_request(np_serializer *serializer, np_request *request);

typedef struct np_response {
    size_t index;
    uint32_t checksum; /* of the request */
    bool is_confirmed;
} np_response;

void np_serialize_response(np_serializer *serializer, np_response *response);

/* summary_quality.c: serializes the sums of one sample's output, or NULL. */
const struct np_output_quality *np_serialize_quality(np_serializer *serializer,
                                                     const struct np_output_quality *source);

/* Serializes the likelihood and the input transform parameters of `record`'s hypothesis. */
void np_serialize_hypothesis(np_serializer *serializer, np_finding_record *record);

#endif
