/* Copies a comparison's records, without redaction marks, for the public getters. */
#include "compare/result/comparison.h"
#include "tasks/baseline.h"

static nnpar_status publish_explanations(nnpar_context *ctx, np_arena *arena,
                                         const nnpar_explanation *const **list, size_t count)
{
    const nnpar_explanation **pointers;
    nnpar_explanation *copies;
    NP_ARENA_NEW(ctx, arena, pointers, count);
    NP_ARENA_NEW(ctx, arena, copies, count);
    for (size_t i = 0; i < count; i++) {
        copies[i] = *(*list)[i];
        pointers[i] = &copies[i];
        NP_TRY(np_remove_marks(ctx, arena, &copies[i].detail));
    }
    *list = pointers;
    return NNPAR_OK;
}

/* With several samples, a finding's layer may belong to another comparison than `comparison`. */
static nnpar_status publish_finding_layer(nnpar_context *ctx, np_arena *arena,
                                          const nnpar_comparison *comparison,
                                          nnpar_finding *finding)
{
    size_t index =
        ((uintptr_t)finding->layer - (uintptr_t)comparison->layers) / sizeof *comparison->layers;
    if (index < comparison->layer_count) {
        finding->layer = &comparison->public_layers[index];
        return NNPAR_OK;
    }
    nnpar_layer *copy;
    NP_ARENA_NEW(ctx, arena, copy, 1);
    *copy = *finding->layer;
    finding->layer = copy;
    return np_remove_marks(ctx, arena, &copy->note);
}

static nnpar_status publish_finding(nnpar_context *ctx, np_arena *arena,
                                    const nnpar_comparison *comparison,
                                    const np_finding_record *record, nnpar_finding *finding)
{
    *finding = record->finding;
    NP_TRY(np_remove_marks(ctx, arena, &finding->detail));
    NP_TRY(np_remove_marks(ctx, arena, &finding->remark));
    NP_TRY(np_remove_marks(ctx, arena, &finding->runtime_note));
    NP_TRY(publish_finding_layer(ctx, arena, comparison, finding));
    NP_TRY(publish_explanations(ctx, arena, &finding->alternatives, finding->alternative_count));
    return publish_explanations(ctx, arena, &finding->near_misses, finding->near_miss_count);
}

static nnpar_status publish_minor_findings(nnpar_context *ctx, np_arena *arena,
                                           nnpar_comparison *comparison)
{
    const nnpar_finding **pointers;
    nnpar_finding *copies;
    NP_ARENA_NEW(ctx, arena, pointers, comparison->minor_finding_count);
    NP_ARENA_NEW(ctx, arena, copies, comparison->minor_finding_count);
    for (size_t i = 0; i < comparison->minor_finding_count; i++) {
        pointers[i] = &copies[i];
        NP_TRY(publish_finding(ctx, arena, comparison, &comparison->minor_findings[i], &copies[i]));
    }
    comparison->public_summary.minor_findings = pointers;
    comparison->public_summary.minor_finding_count = comparison->minor_finding_count;
    return NNPAR_OK;
}

static nnpar_status publish_outputs(nnpar_context *ctx, np_arena *arena,
                                    nnpar_comparison *comparison)
{
    const nnpar_compared_output **pointers;
    nnpar_compared_output *copies;
    NP_ARENA_NEW(ctx, arena, pointers, comparison->output_count);
    NP_ARENA_NEW(ctx, arena, copies, comparison->output_count);
    for (size_t i = 0; i < comparison->output_count; i++) {
        const np_output_record *output = &comparison->outputs[i];
        copies[i] = (nnpar_compared_output){sizeof *copies,
                                            output->value,
                                            output->task,
                                            (nnpar_output_state)output->state,
                                            output->agreement,
                                            output->sqnr_db,
                                            &comparison->evaluation->outputs[i].metrics};
        pointers[i] = &copies[i];
    }
    comparison->public_summary.outputs = pointers;
    comparison->public_summary.output_count = comparison->output_count;
    return NNPAR_OK;
}

static nnpar_status publish_summary(nnpar_context *ctx, np_arena *arena,
                                    nnpar_comparison *comparison)
{
    const np_numerics_record *numerics = &comparison->numerics;
    nnpar_comparison_summary *summary = &comparison->public_summary;
    *summary = (nnpar_comparison_summary){sizeof *summary, comparison->inconclusive_reason,
                                          numerics->scheme, numerics->description,
                                          (nnpar_scheme_source)numerics->source};
    summary->baseline = comparison->gate ? &comparison->gate->result : nullptr;
    NP_TRY(np_remove_marks(ctx, arena, &summary->inconclusive_reason));
    NP_TRY(np_remove_marks(ctx, arena, &summary->scheme_description));
    NP_TRY(publish_outputs(ctx, arena, comparison));
    return publish_minor_findings(ctx, arena, comparison);
}

nnpar_status np_publish_comparison(nnpar_context *ctx, np_arena *arena,
                                   nnpar_comparison *comparison)
{
    NP_TRY(np_merge_repeated_findings(ctx, arena, comparison));
    NP_ARENA_NEW(ctx, arena, comparison->public_layers, comparison->layer_count);
    NP_ARENA_NEW(ctx, arena, comparison->public_findings, comparison->finding_count);
    for (size_t i = 0; i < comparison->layer_count; i++) {
        comparison->public_layers[i] = comparison->layers[i].layer;
        NP_TRY(np_remove_marks(ctx, arena, &comparison->public_layers[i].note));
    }
    for (size_t i = 0; i < comparison->finding_count; i++) {
        NP_TRY(publish_finding(ctx, arena, comparison, &comparison->findings[i],
                               &comparison->public_findings[i]));
    }
    return publish_summary(ctx, arena, comparison);
}
