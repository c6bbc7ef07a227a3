/* Keeps the highest-priority heatmaps of each role. */
#include "heatmap/snapshots.h"

static const size_t capacities[NP_ROLE_COUNT] = {NP_MAX_HEATMAPS_PER_ROLE, NP_MAX_HEATMAPS_PER_ROLE,
                                                 1};

/* Faulty layers rank by graph order, and all other tensors by error. */
static double get_priority(np_heatmap_role role, const nnpar_value *value, double error)
{
    if (role != NP_ROLE_FAULTY_LAYER) {
        return error;
    }
    return value->producer ? -1 - (double)value->producer->index : 0;
}

/* Returns the slot to overwrite, or NULL. A value occupies one slot, for its worst sample. */
static np_heatmap **find_slot(np_snapshot_set *set, np_heatmap_role role, const nnpar_value *value,
                              double error)
{
    np_heatmap **lowest_slot = nullptr;
    double min_priority = get_priority(role, value, error);
    for (size_t i = 0; i < capacities[role]; i++) {
        np_heatmap **slot = &set->heatmaps[role][i];
        const np_heatmap *existing = *slot;
        if (!existing) {
            return slot;
        }
        if (existing->value == value) {
            return error > existing->error ? slot : nullptr;
        }
        if (get_priority(role, existing->value, existing->error) < min_priority) {
            min_priority = get_priority(role, existing->value, existing->error);
            lowest_slot = slot;
        }
    }
    return lowest_slot;
}

nnpar_status np_snapshot_set_insert(nnpar_context *ctx, np_snapshot_set *set, np_heatmap_role role,
                                    const np_snapshot_source *source, double error)
{
    np_heatmap **slot = find_slot(set, role, source->value, error);
    np_heatmap *heatmap = nullptr;
    NP_TRY(slot ? np_create_heatmap(ctx, source, &heatmap) : NNPAR_OK);
    if (heatmap) {
        heatmap->error = error;
        np_free(*slot);
        *slot = heatmap;
    }
    return NNPAR_OK;
}

void np_snapshot_set_merge(np_snapshot_set *set, np_snapshot_set *other, size_t sample)
{
    for (np_heatmap_role role = 0; role < NP_ROLE_COUNT; role++) {
        for (size_t i = 0; i < capacities[role] && other->heatmaps[role][i]; i++) {
            np_heatmap *heatmap = other->heatmaps[role][i];
            np_heatmap **slot = find_slot(set, role, heatmap->value, heatmap->error);
            heatmap->sample = sample;
            if (slot) {
                other->heatmaps[role][i] = *slot;
                *slot = heatmap;
            }
        }
    }
    np_snapshot_set_clear(other);
}

void np_snapshot_set_clear(np_snapshot_set *set)
{
    for (size_t role = 0; role < NP_ROLE_COUNT; role++) {
        for (size_t i = 0; i < capacities[role]; i++) {
            np_free(set->heatmaps[role][i]);
            set->heatmaps[role][i] = nullptr;
        }
    }
}
