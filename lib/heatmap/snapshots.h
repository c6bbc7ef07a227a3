/* A bounded set of heatmaps, with a fixed number of slots per role. */
#ifndef NP_HEATMAP_SNAPSHOTS_H
#define NP_HEATMAP_SNAPSHOTS_H

#include "heatmap/heatmap.h"

typedef enum np_heatmap_role {
    NP_ROLE_FAULTY_LAYER,   /* the first faulty layers, compared with their isolated run */
    NP_ROLE_OUTPUT,         /* the outputs with the max error, compared with the reference run */
    NP_ROLE_NOISIEST_LAYER, /* of the other layers, compared with their isolated run */
    NP_ROLE_COUNT
} np_heatmap_role;

enum {
    NP_MAX_HEATMAPS_PER_ROLE = 4
};

/* Zero-initialized means empty. */
typedef struct np_snapshot_set {
    np_heatmap *heatmaps[NP_ROLE_COUNT][NP_MAX_HEATMAPS_PER_ROLE]; /* NULL for an empty slot */
} np_snapshot_set;

/* Creates the heatmap only if it ranks high enough for a slot. `error` is the relative error. */
nnpar_status np_snapshot_set_insert(nnpar_context *ctx, np_snapshot_set *set, np_heatmap_role role,
                                    const np_snapshot_source *source, double error);

/* Merges the heatmaps of sample `sample` into `set` by priority, and clears `other`. */
void np_snapshot_set_merge(np_snapshot_set *set, np_snapshot_set *other, size_t sample);

void np_snapshot_set_clear(np_snapshot_set *set);

#endif
