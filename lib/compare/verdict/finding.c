/* Creates the finding of a layer, with its suspects. */
#include "compare/verdict/verdict.h"

#include <math.h>
#include <string.h>

static bool is_undumped_intermediate(const np_comparer *comparer, const nnpar_value *value)
{
    return value && !comparer->states[value->index].substituted_layer &&
           !comparer->plan.provided[value->index];
}

/* Returns the first node of a fused layer, such as the Conv of Conv+BatchNormalization+Relu. */
static const nnpar_node *get_layer_head(const np_comparer *comparer, const nnpar_node *node)
{
    const nnpar_node *last = node;
    while (np_node_type_has_flag(node, NP_QDQ) &&
           is_undumped_intermediate(comparer, node->inputs[0])) {
        node = node->inputs[0]->producer;
    }
    node = np_node_type_has_flag(node, NP_QDQ) ? last : node;
    while (comparer->plan.analysis.nodes[node->index].op->flags & NP_FUSIBLE &&
           is_undumped_intermediate(comparer, node->inputs[0]) &&
           np_get_sole_consumer(node->inputs[0])) {
        node = node->inputs[0]->producer;
    }
    return node;
}

/* Gets the operator's known ONNX Runtime deviation, using the target's tensors where available. */
static nnpar_status find_deviation(np_comparer *comparer, const nnpar_node *node,
                                   const char **deviation)
{
    const np_analysis *analysis = &comparer->plan.analysis;
    const np_op *op = analysis->nodes[node->index].op;
    *deviation = nullptr;
    if (!op || !op->describe_deviation) {
        return NNPAR_OK;
    }
    np_call call;
    np_value_info *infos;
    NP_TRY(np_call_begin(&comparer->executor, node, op, &call));
    NP_CALL_NEW(&call, infos, node->read_count);
    for (size_t i = 0; i < node->read_count; i++) {
        if (!node->inputs[i]) {
            continue;
        }
        size_t read = node->inputs[i]->index;
        const nnpar_tensor *tensor = comparer->replay_cache[read];
        infos[i] = tensor ? np_make_value_info(tensor) : analysis->values[read];
        if (infos[i].shape.rank == NP_UNKNOWN_RANK || infos[i].dtype == NNPAR_DTYPE_UNDEFINED) {
            return NNPAR_OK;
        }
        call.in[i] = &infos[i];
    }
    nnpar_status status = np_call_prepare(&call);
    *deviation = status == NNPAR_OK ? op->describe_deviation(&call) : nullptr;
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

/* Each deviation is reported once, at the first suspect that it applies to. */
static nnpar_status append_deviations(np_comparer *comparer, nnpar_finding *finding,
                                      bool faulty_node_only)
{
    for (size_t i = 0; i < finding->suspect_count; i++) {
        const nnpar_node *suspect = finding->suspects[i];
        const char *before = finding->runtime_note ? finding->runtime_note : "";
        const char *deviation = nullptr;
        if (!faulty_node_only || suspect == finding->node) {
            NP_TRY(find_deviation(comparer, suspect, &deviation));
        }
        if (deviation && !strstr(before, deviation)) {
            NP_ALLOCATED(comparer->ctx, finding->runtime_note,
                         np_arena_format(comparer->ctx, &comparer->result->arena,
                                         "%s%sAt %s (%s), %s.", before, *before ? " " : "",
                                         np_node_get_label(suspect), suspect->op_type, deviation));
        }
    }
    return NNPAR_OK;
}

static nnpar_status fill_finding(np_comparer *comparer, const nnpar_layer *layer,
                                 const nnpar_node *node, const nnpar_value *output,
                                 nnpar_finding *finding)
{
    const np_region *region = &comparer->region;
    const nnpar_node **suspects;
    size_t count = 0;
    NP_ARENA_NEW(comparer->ctx, &comparer->result->arena, suspects, region->step_count);
    for (size_t i = 0; i < region->step_count; i++) {
        const nnpar_node *suspect = comparer->plan.steps[region->steps[i]].node;
        if (np_is_data_dependent(comparer, np_node_get_first_output(suspect)) || suspect == node) {
            suspects[count++] = suspect;
        }
    }
    *finding = (nnpar_finding){sizeof *finding,
                               node,
                               node ? np_node_get_first_output(node) : output,
                               layer,
                               suspects,
                               count,
                               np_get_cause_name(NP_CAUSE_UNEXPLAINED),
                               false,
                               layer->note,
                               .output_error = NAN};
    return NNPAR_OK;
}

static const nnpar_node *find_head(const np_comparer *comparer, const nnpar_layer *layer)
{
    return comparer->region.step_count > 0 ? get_layer_head(comparer, layer->value->producer)
                                           : nullptr;
}

nnpar_status np_add_finding(np_comparer *comparer, const nnpar_layer *layer,
                            const nnpar_value *site, np_finding_record **out)
{
    constexpr size_t max_annotated_suspects = 4;
    nnpar_comparison *result = comparer->result;
    const nnpar_node *node = site ? site->producer : find_head(comparer, layer);
    *out = nullptr;
    if (node && !site && result->finding_count > 0 &&
        result->findings[result->finding_count - 1].finding.node == node) {
        return NNPAR_OK; /* another output of the same node */
    }
    *out = &result->findings[result->finding_count++];
    nnpar_finding *finding = &(*out)->finding;
    NP_TRY(fill_finding(comparer, layer, node, site ? site : layer->value, finding));
    return append_deviations(comparer, finding,
                             site && finding->suspect_count > max_annotated_suspects);
}

nnpar_status np_add_minor_finding(np_comparer *comparer, const nnpar_layer *layer)
{
    nnpar_comparison *result = comparer->result;
    nnpar_finding *finding = &result->minor_findings[result->minor_finding_count++].finding;
    NP_TRY(fill_finding(comparer, layer, find_head(comparer, layer), layer->value, finding));
    finding->error = layer->isolated->relative;
    return NNPAR_OK;
}
