/* Skips unsupported operators, and continues from their dumped outputs. */
#include "compare/replay/layer.h"
#include "core/cleanup.h"

static constexpr int IMAGE_RANK = 4;

/* Builds value infos for the outputs of unsupported nodes from the dump, assuming the given layout.
 */
static nnpar_status build_preset_infos(np_comparer *comparer, np_arena *arena, bool channels_last,
                                       const np_value_info ***infos)
{
    const nnpar_graph *graph = comparer->feed->graph;
    NP_ARENA_NEW(comparer->ctx, arena, *infos, graph->value_count);
    for (size_t i = 0; i < graph->value_count; i++) {
        const nnpar_node *producer = graph->values[i]->producer;
        size_t item = comparer->pairing.item_of_value[i];
        if (item == NP_NONE || !producer || comparer->plan.analysis.nodes[producer->index].op) {
            continue;
        }
        const nnpar_dump_entry *entry = &comparer->dump->items[item].entry;
        np_value_info *info;
        NP_ARENA_NEW(comparer->ctx, arena, info, 1);
        *info = (np_value_info){np_get_compute_dtype(entry->dtype), NP_FROM_DATA,
                                np_dump_get_entry_shape(entry)};
        if (channels_last && info->shape.rank == IMAGE_RANK) {
            info->shape = np_shape_permute(&info->shape, (const int[]){0, 3, 1, 2});
        }
        (*infos)[i] = info;
    }
    return NNPAR_OK;
}

static size_t count_shape_mismatches(const np_comparer *comparer, const np_analysis *analysis,
                                     bool channels_last)
{
    size_t mismatch_count = 0;
    for (size_t i = 0; i < analysis->graph->node_count; i++) {
        mismatch_count += analysis->nodes[i].status == NNPAR_MALFORMED;
    }
    for (size_t i = 0; i < analysis->graph->value_count; i++) {
        size_t item = comparer->pairing.item_of_value[i];
        const np_shape *shape = &analysis->values[i].shape;
        if (item != NP_NONE && shape->rank == IMAGE_RANK && np_shape_is_known(shape)) {
            np_shape dumped = np_dump_get_entry_shape(&comparer->dump->items[item].entry);
            mismatch_count += !(np_get_compatible_layouts(&dumped, shape) &
                                (channels_last ? NP_CHANNELS_MOVED_LAST : NP_AS_IN_MODEL));
        }
    }
    return mismatch_count;
}

static nnpar_status try_layout(np_comparer *comparer, bool channels_last, size_t *mismatch_count)
{
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    NP_CLEANUP(np_analysis_clear) np_analysis analysis = {};
    np_analysis_request request = {.graph = comparer->feed->graph, .feed = comparer->feed};
    NP_TRY(build_preset_infos(comparer, &arena, channels_last, &request.preset_infos));
    NP_TRY(np_analyze_graph(comparer->ctx, &request, &analysis));
    *mismatch_count = count_shape_mismatches(comparer, &analysis, channels_last);
    return NNPAR_OK;
}

nnpar_status np_infer_layout_after_unsupported(np_comparer *comparer)
{
    np_layout_votes *votes = &comparer->votes;
    bool has_unsupported = false;
    for (size_t i = 0; i < comparer->plan.step_count; i++) {
        has_unsupported |= !comparer->plan.steps[i].op;
    }
    if (!has_unsupported || votes->moved[IMAGE_RANK] + votes->as_in_model[IMAGE_RANK] > 0) {
        return NNPAR_OK;
    }
    size_t as_in_model;
    size_t moved;
    NP_TRY(try_layout(comparer, false, &as_in_model));
    NP_TRY(try_layout(comparer, true, &moved));
    votes->as_in_model[IMAGE_RANK] += as_in_model < moved;
    votes->moved[IMAGE_RANK] += moved < as_in_model;
    votes->all_moved += moved < as_in_model;
    return NNPAR_OK;
}

nnpar_status np_skip_step(np_comparer *comparer, const np_plan_step *step, const char *skip_reason)
{
    if (!skip_reason) {
        const char *problem = comparer->plan.analysis.nodes[step->node->index].problem;
        NP_ALLOCATED(comparer->ctx, skip_reason,
                     np_arena_format(comparer->ctx, &comparer->result->arena,
                                     "%s (%s) can't be run: " NP_PRIVATE("%s"),
                                     np_node_get_label(step->node), step->node->op_type,
                                     problem ? problem : comparer->ctx->message));
    }
    for (size_t i = 0; i < step->write_count; i++) {
        if (step->writes[i]) {
            comparer->states[step->writes[i]->index].skip_reason = skip_reason;
        }
    }
    comparer->has_skipped_node = true;
    return NNPAR_OK;
}
