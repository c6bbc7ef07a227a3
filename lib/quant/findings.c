/* Creates findings and warnings, and lists the operators that are ruled out as causes. */
#include "quant/quantization.h"

#include <math.h>
#include <string.h>

constexpr int MAX_LAYER_WARNINGS = 3;

const char *np_get_site_kind_name(const nnpar_quantization *result, size_t site)
{
    const char *const names[NP_SITE_KINDS] = {
        np_is_dynamic_backend(result->backend) ? "input" : "result", "weights", "bias"};
    return names[site % NP_SITE_KINDS];
}

static const char *describe_unexplained(nnpar_context *ctx, nnpar_quantization *result, size_t site)
{
    const np_quantized_layer *layer = &result->layers[site / NP_SITE_KINDS];
    if (layer->nonfinite_count > 0) {
        return "The layer produces NaN or infinity from exact inputs.";
    }
    return np_arena_format(ctx, &result->arena,
                           "%s%s%s The layer's SQNR is %.1f dB from exact inputs, and the output "
                           "SQNR is %.1f dB with only this layer quantized.",
                           result->restored.usable
                               ? "The outputs are degraded by the rounding of its "
                               : "This is the most sensitive layer, but keeping the most sensitive "
                                 "layers in float doesn't restore the outputs",
                           result->restored.usable ? np_get_site_kind_name(result, site) : "",
                           result->restored.usable ? ", but no known cause fits." : ".",
                           layer->metrics.isolated_db, layer->metrics.alone_db);
}

nnpar_status np_add_site_finding(nnpar_context *ctx, nnpar_quantization *result, size_t site,
                                 const np_evidence *evidence, const np_quality_summary *requantized,
                                 double gain_db)
{
    np_quantized_layer *layer = &result->layers[site / NP_SITE_KINDS];
    const nnpar_node *node = layer->metrics.node;
    np_evidence unexplained = {NP_CAUSE_UNEXPLAINED, nullptr,
                               "Quantize the most sensitive layers to 16 bits."};
    if (!evidence) {
        NP_ALLOCATED(ctx, unexplained.detail, describe_unexplained(ctx, result, site));
        evidence = &unexplained;
    }
    layer->metrics.gain_db = fmax(gain_db, layer->has_finding ? layer->metrics.gain_db : 0);
    layer->has_finding = true;
    size_t index = result->finding_count++;
    for (; index > 0 && result->findings[index - 1].position > site; index--) {
        result->findings[index] = result->findings[index - 1];
    }
    const nnpar_value *output = node ? np_node_get_first_output(node)
                                     : nnpar_graph_find_value(result->original, layer->value->name);
    result->findings[index] = (np_quantization_finding){
        {sizeof(nnpar_quantized_finding), node, output, np_get_cause_name(evidence->cause),
         evidence != &unexplained, evidence->detail, evidence->remedy, gain_db},
        site,
        *requantized,
        evidence->detail};
    return np_remove_marks(ctx, &result->arena, &result->findings[index].finding.detail);
}

static bool is_ruled_out(const np_quantized_layer *layer, const np_rewrite_site *sites)
{
    bool ruled_out = !layer->breaks_outputs && layer->metrics.alone_db >= NP_MARGINAL_DB;
    for (size_t kind = 0; kind < NP_SITE_KINDS; kind++) {
        const np_quant_override *override = sites[kind].override;
        ruled_out &= !override || !(override->exact || override->has_range);
    }
    return ruled_out;
}

/* Lists the operator type of layer `first` if this is its first layer and all its layers are ruled
 * out. */
static void add_cleared_operator(const np_rewrite_site *sites, nnpar_quantization *result,
                                 size_t first)
{
    np_cleared_operator cleared = {np_get_layer_op_type(&result->layers[first]), 0, INFINITY};
    for (size_t i = 0; i < result->layer_count; i++) {
        const np_quantized_layer *layer = &result->layers[i];
        if (strcmp(np_get_layer_op_type(layer), cleared.op_type) != 0) {
            continue;
        }
        if (i < first || !layer->first_node || !is_ruled_out(layer, &sites[i * NP_SITE_KINDS])) {
            return;
        }
        cleared.count++;
        cleared.worst_alone_db = fmin(cleared.worst_alone_db, layer->metrics.alone_db);
    }
    result->cleared[result->cleared_count++] = cleared;
}

nnpar_status np_list_cleared_operators(const np_evaluator *evaluator, const np_rewrite_site *sites,
                                       nnpar_quantization *result)
{
    NP_ARENA_NEW(evaluator->ctx, &result->arena, result->cleared, result->layer_count);
    for (size_t i = 0; i < result->layer_count; i++) {
        add_cleared_operator(sites, result, i);
    }
    return NNPAR_OK;
}

/* Returns the index of the layer with the max output noise below `bound`, or NP_NONE. */
static size_t find_next_noisiest_layer(const nnpar_quantization *result, double bound)
{
    size_t noisiest = NP_NONE;
    for (size_t i = 0; i < result->layer_count; i++) {
        double noise = result->layers[i].output_noise;
        if (noise < bound &&
            noise > (noisiest == NP_NONE ? 0 : result->layers[noisiest].output_noise)) {
            noisiest = i;
        }
    }
    return noisiest;
}

static nnpar_status warn_about_layer(nnpar_context *ctx, const np_rewrite_site *sites,
                                     nnpar_quantization *result, size_t index)
{
    const np_quantized_layer *layer = &result->layers[index];
    const np_evidence *hint = nullptr;
    for (size_t kind = 0; kind < NP_SITE_KINDS && !hint; kind++) {
        const np_rewrite_site *site = &sites[index * NP_SITE_KINDS + kind];
        hint = site->precision_evidence.cause ? &site->precision_evidence
               : site->range_evidence.cause   ? &site->range_evidence
                                              : nullptr;
    }
    return np_warn(ctx, &result->warnings,
                   "the output quality is marginal, and fixing %s (%s) would gain about %.1f dB"
                   "%s%s%s%s",
                   np_get_layer_label(layer), np_get_layer_op_type(layer), layer->metrics.gain_db,
                   hint ? "; perhaps " : "", hint ? np_get_cause_name(hint->cause) : "",
                   hint ? ", not proven. " : "", hint ? hint->detail : "");
}

nnpar_status np_warn_about_spread_noise(nnpar_context *ctx, nnpar_quantization *result)
{
    return np_warn(ctx, &result->warnings,
                   "the output quality is %s, but the noise comes from many layers, and fixing one "
                   "gains less than " NP_PUBLIC("%g")
                   " dB. A repair treats all of them",
                   result->evaluation.quality.usable ? "marginal" : "too low", NP_MIN_GAIN_DB);
}

nnpar_status np_warn_about_sensitive_layers(nnpar_context *ctx, const np_rewrite_site *sites,
                                            nnpar_quantization *result)
{
    size_t index = find_next_noisiest_layer(result, INFINITY);
    if (index != NP_NONE && result->layers[index].metrics.gain_db < NP_MIN_GAIN_DB) {
        return np_warn_about_spread_noise(ctx, result);
    }
    for (size_t i = 0; i < MAX_LAYER_WARNINGS && index != NP_NONE &&
                       result->layers[index].metrics.gain_db >= NP_MIN_GAIN_DB;
         i++) {
        NP_TRY(warn_about_layer(ctx, sites, result, index));
        index = find_next_noisiest_layer(result, result->layers[index].output_noise);
    }
    return NNPAR_OK;
}
