/* Serializes a proven hypothesis: its likelihood, and the parameters of an input transform. The
 * reader builds a placeholder hypothesis from them. */
#include "faults/input_transform.h"
#include "jobs/distributed/summary.h"

static nnpar_status restore_layout_hypothesis(np_serializer *serializer, const double *parameters,
                                              size_t count, np_fault_hypothesis *hypothesis)
{
    np_reordering *settings;
    NP_ARENA_NEW(serializer->ctx, serializer->arena, settings, 1);
    bool valid = count <= 1 + NNPAR_MAX_RANK;
    settings->reinterprets = parameters[0] != 0;
    for (size_t i = 1; valid && i < count; i++) {
        valid = parameters[i] >= 0 && parameters[i] < NNPAR_MAX_RANK;
        settings->order.axes[settings->order.rank++] = valid ? (int)parameters[i] : 0;
    }
    hypothesis->run = np_run_reordered;
    hypothesis->settings = settings;
    np_serializer_check(serializer, valid);
    return serializer->status;
}

/* The fitted normalization of an RGB image can represent any scales and offsets. */
static nnpar_status restore_normalization_hypothesis(np_serializer *serializer, double *parameters,
                                                     size_t count, np_fault_hypothesis *hypothesis)
{
    float rgb[3] = {0};
    nnpar_tensor pixel = {.dtype = NNPAR_FLOAT32,
                          .nominal = NNPAR_FLOAT32,
                          .shape = {3, {3, 1, 1}},
                          .count = NP_COUNT(rgb),
                          .data = rgb};
    np_arena scratch = {0};
    np_fault_hypothesis_list list = {serializer->ctx, &scratch};
    np_generate_input_hypotheses(&pixel, &list);
    for (size_t i = 0; i < list.count; i++) {
        hypothesis->run = np_is_fitted(&list.items[i]) ? list.items[i].run : hypothesis->run;
    }
    np_free(list.items);
    np_arena_clear(&scratch);
    NP_TRY(list.status);
    static const bool swap_settings[] = {false, true};
    hypothesis->settings = &swap_settings[parameters[0] != 0];
    hypothesis->fit_parameters = (np_fit_parameters){count - 1, .values = parameters + 1};
    return NNPAR_OK;
}

void np_serialize_hypothesis(np_serializer *serializer, np_finding_record *record)
{
    np_fault_hypothesis *hypothesis = &record->hypothesis;
    double encoded[NP_MAX_INPUT_TRANSFORM_PARAMETERS];
    size_t count = np_encode_input_transform(hypothesis, encoded);
    hypothesis->likelihood =
        (np_likelihood)np_serialize_varint(serializer, hypothesis->likelihood, NP_FITTED);
    double *parameters = np_serialize_list(serializer, encoded, &count, sizeof *encoded);
    for (size_t i = 0; i < count; i++) {
        parameters[i] = np_serialize_double(serializer, parameters[i]);
    }
    if (np_serializer_check(serializer, count <= NP_COUNT(encoded)) && serializer->arena &&
        count > 0) {
        hypothesis->kind = np_find_cause_kind(record->finding.cause);
        serializer->status =
            hypothesis->kind == NP_CAUSE_INPUT_LAYOUT
                ? restore_layout_hypothesis(serializer, parameters, count, hypothesis)
                : restore_normalization_hypothesis(serializer, parameters, count, hypothesis);
    }
}
