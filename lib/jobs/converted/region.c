/* Finds the nodes of a paired layer, in the model and in the converted graph. */
#include "jobs/converted/run.h"

nnpar_status np_index_pairs(np_converted_run *run, const nnpar_comparison *comparison,
                            np_pair_index *index)
{
    nnpar_context *ctx = run->ctx;
    const size_t counts[] = {run->model->value_count, run->graph->value_count};
    index->run = run;
    NP_ARENA_NEW(ctx, &index->arena, index->model_records, counts[0]);
    NP_ARENA_NEW(ctx, &index->arena, index->converted_values, counts[0]);
    NP_ARENA_NEW(ctx, &index->arena, index->converted_records, counts[1]);
    for (size_t side = 0; side < NP_COUNT(counts); side++) {
        NP_ARENA_NEW(ctx, &index->arena, index->visits[side], counts[side]);
        NP_ARENA_NEW(ctx, &index->arena, index->queues[side], 2 * counts[side]);
    }
    for (size_t i = 0; i < comparison->layer_count; i++) {
        const np_layer_record *record = &comparison->layers[i];
        const nnpar_value *converted = np_find_listed_value(run, record->layer.dump_name);
        if (converted) {
            index->model_records[record->layer.value->index] = record;
            index->converted_values[record->layer.value->index] = converted;
            index->converted_records[converted->index] = record;
        }
    }
    return NNPAR_OK;
}

static np_layer_region find_region(np_pair_index *index, bool is_converted, const nnpar_value *end)
{
    const np_analysis *analysis =
        is_converted ? &index->run->analysis : &index->run->model_analysis;
    const np_layer_record **records =
        is_converted ? index->converted_records : index->model_records;
    const nnpar_value **values = index->queues[is_converted];
    const nnpar_value **operands = values + analysis->graph->value_count;
    size_t *visits = index->visits[is_converted];
    np_layer_region region = {values, 0, operands, 0};
    index->search++;
    if (end && end->producer) {
        values[region.computed_count++] = end;
    }
    for (size_t next = 0; next < region.computed_count; next++) {
        const nnpar_node *node = values[next]->producer;
        for (size_t i = 0; i < node->read_count; i++) {
            const nnpar_value *read = node->inputs[i];
            if (!read || visits[read->index] == index->search ||
                analysis->values[read->index].origin != NP_FROM_DATA) {
                continue;
            }
            visits[read->index] = index->search;
            if (records[read->index] || !read->producer) {
                operands[region.operand_count++] = read;
            } else {
                values[region.computed_count++] = read;
            }
        }
    }
    return region;
}

np_layer_region np_find_model_region(np_pair_index *index, const np_layer_record *record)
{
    return find_region(index, false, record->layer.value);
}

np_layer_region np_find_converted_region(np_pair_index *index, const np_layer_record *record)
{
    return find_region(index, true, index->converted_values[record->layer.value->index]);
}

np_layer_region np_find_upstream_region(np_pair_index *index, const nnpar_value *end)
{
    return find_region(index, true, end);
}

const nnpar_node *np_find_marked_node(np_pair_index *index, const np_layer_record *record,
                                      const char *attribute_name)
{
    np_layer_region region = np_find_converted_region(index, record);
    for (size_t i = 0; i < region.computed_count; i++) {
        if (nnpar_node_find_attribute(region.values[i]->producer, attribute_name)) {
            return region.values[i]->producer;
        }
    }
    return nullptr;
}
