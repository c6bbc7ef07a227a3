/* Generates the inputs on which a derived graph is verified. */
#ifndef NP_TRANSFORM_VERIFY_SAMPLES_H
#define NP_TRANSFORM_VERIFY_SAMPLES_H

#include "graph/feed.h"

static constexpr size_t NP_USER_SIZES = 0; /* selects the shapes of the user's tensors */
static constexpr size_t NP_SIZE_COUNT = 14;
static constexpr size_t NP_RANGE_COUNT = 6;

typedef struct np_sample {
    bool is_user_input; /* use the user's tensors unchanged */
    size_t sizes;       /* index of the dynamic dimension sizes, most common first */
    size_t range;       /* index of the value range; models are least likely to fail on range 0 */
    uint64_t seed;
} np_sample;

/* Fills every input that can be synthesized. `user_feed` is a feed of the same graph; `derived` is
 * a derived graph whose static dimensions are used. Both may be NULL. */
nnpar_status np_draw_sample(nnpar_context *ctx, const np_sample *sample,
                            const nnpar_feed *user_feed, const nnpar_graph *derived,
                            nnpar_feed *feed);

#endif
