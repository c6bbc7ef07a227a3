/* Serializes the fields of each message. A change requires a new FORMAT_VERSION in serialize.c. */
#include "jobs/distributed/summary.h"

#include "compare/result/fields.h"

static void serialize_record(np_serializer *serializer, const nnpar_comparison *comparison,
                             const np_field_table *table, void *record);

static size_t serialize_size(np_serializer *serializer, size_t size)
{
    return np_serialize_varint(serializer, size, SIZE_MAX);
}

static nnpar_dtype serialize_dtype(np_serializer *serializer, nnpar_dtype dtype)
{
    return (nnpar_dtype)np_serialize_varint(serializer, dtype, NNPAR_INT4);
}

static void serialize_shape(np_serializer *serializer, np_shape *shape)
{
    shape->rank = (int)np_serialize_varint(serializer, (uint64_t)shape->rank, NNPAR_MAX_RANK);
    for (int i = 0; i < shape->rank; i++) {
        shape->dims[i] =
            (int64_t)np_serialize_varint(serializer, (uint64_t)shape->dims[i], INT64_MAX);
    }
}

static const nnpar_layer *serialize_layer_reference(np_serializer *serializer,
                                                    const nnpar_comparison *comparison,
                                                    const nnpar_layer *layer)
{
    const nnpar_value *value = np_serialize_value(serializer, layer ? layer->value : nullptr);
    for (size_t i = 0; !layer && i < comparison->layer_count; i++) {
        layer = comparison->layers[i].layer.value == value ? &comparison->layers[i].layer : nullptr;
    }
    np_serializer_check(serializer, layer != nullptr);
    return layer;
}

/* Serializes a list of exactly one item, which is allocated when reading. Returns NULL on error. */
static void *serialize_single_item(np_serializer *serializer, const void *item, size_t size)
{
    size_t count = 1;
    void *result = np_serialize_list(serializer, item, &count, size);
    return np_serializer_check(serializer, count == 1) ? result : nullptr;
}

static void serialize_metrics(np_serializer *serializer, const nnpar_comparison *comparison,
                              const nnpar_metrics **metrics, nnpar_metrics *storage)
{
    if (!np_serialize_bool(serializer, *metrics != nullptr)) {
        *metrics = nullptr;
        return;
    }
    nnpar_metrics copy = *metrics ? **metrics : (nnpar_metrics){};
    serialize_record(serializer, comparison, &np_metrics_fields, &copy);
    *storage = copy;
    *metrics = storage;
}

static void serialize_explanation_list(np_serializer *serializer,
                                       const nnpar_comparison *comparison,
                                       const nnpar_explanation *const **explanations, size_t *count)
{
    const nnpar_explanation **list =
        np_serialize_list(serializer, *explanations, count, sizeof *list);
    for (size_t i = 0; i < *count; i++) {
        nnpar_explanation *explanation =
            serialize_single_item(serializer, list[i], sizeof *explanation);
        if (!explanation) {
            break;
        }
        serialize_record(serializer, comparison, &np_explanation_fields, explanation);
        list[i] = explanation;
    }
    *explanations = list;
}

static void serialize_node_list(np_serializer *serializer, const nnpar_node *const **nodes,
                                size_t *count)
{
    const nnpar_node **list = np_serialize_list(serializer, *nodes, count, sizeof *list);
    for (size_t i = 0; i < *count; i++) {
        list[i] = np_serialize_optional_node(serializer, list[i]);
        np_serializer_check(serializer, list[i] && np_node_get_first_output(list[i]));
    }
    *nodes = list;
}

/* Handles the field types that refer to the graph or to other records. */
static void serialize_reference_field(np_serializer *serializer, const nnpar_comparison *comparison,
                                      const np_field *field, void *record)
{
    void *member = (char *)record + field->offset;
    void *related = (char *)record + field->related_offset;
    switch (field->type) {
    case NP_FIELD_OPTIONAL_NODE:
        *(const nnpar_node **)member =
            np_serialize_optional_node(serializer, *(const nnpar_node **)member);
        break;
    case NP_FIELD_VALUE:
    case NP_FIELD_NODE_OUTPUT:
        *(const nnpar_value **)member =
            np_serialize_value(serializer, *(const nnpar_value **)member);
        break;
    case NP_FIELD_LAYER:
        *(const nnpar_layer **)member =
            serialize_layer_reference(serializer, comparison, *(const nnpar_layer **)member);
        break;
    case NP_FIELD_METRICS:
        serialize_metrics(serializer, comparison, member, related);
        break;
    case NP_FIELD_NODE_LIST:
        serialize_node_list(serializer, member, related);
        break;
    case NP_FIELD_EXPLANATION_LIST:
        serialize_explanation_list(serializer, comparison, member, related);
        break;
    case NP_FIELD_HYPOTHESIS:
        np_serialize_hypothesis(serializer, record);
        break;
    default:
        break;
    }
}

static void serialize_field(np_serializer *serializer, const nnpar_comparison *comparison,
                            const np_field *field, void *record)
{
    void *member = (char *)record + field->offset;
    switch (field->type) {
    case NP_FIELD_BOOL:
        *(bool *)member = np_serialize_bool(serializer, *(bool *)member);
        break;
    case NP_FIELD_INT_FLAG:
        *(int *)member = np_serialize_bool(serializer, *(int *)member);
        break;
    case NP_FIELD_SIZE:
        *(size_t *)member = serialize_size(serializer, *(size_t *)member);
        break;
    case NP_FIELD_UINT64:
        *(uint64_t *)member = np_serialize_varint(serializer, *(uint64_t *)member, UINT64_MAX);
        break;
    case NP_FIELD_OPTIONAL_INDEX: {
        int64_t *index = member;
        *index = (int64_t)np_serialize_varint(serializer, (uint64_t)(*index + 1), NP_MAX_DIM) - 1;
        break;
    }
    case NP_FIELD_DOUBLE:
    case NP_FIELD_OPTIONAL_DOUBLE:
    case NP_FIELD_DATUM:
        *(double *)member = np_serialize_double(serializer, *(double *)member);
        break;
    case NP_FIELD_STRING:
    case NP_FIELD_SENTENCE:
        *(const char **)member = np_serialize_string(serializer, *(const char **)member);
        break;
    case NP_FIELD_OPTIONAL_SENTENCE:
        *(const char **)member = np_serialize_optional_string(serializer, *(const char **)member);
        break;
    case NP_FIELD_DTYPE:
        *(nnpar_dtype *)member = serialize_dtype(serializer, *(nnpar_dtype *)member);
        break;
    case NP_FIELD_LAYER_STATE: {
        nnpar_layer_state *state = member;
        *state = (nnpar_layer_state)np_serialize_varint(serializer, *state, NNPAR_LAYER_UNCHECKED);
        break;
    }
    case NP_FIELD_UNDECIDABLE_REASON: {
        np_undecidable_reason *reason = member;
        *reason =
            (np_undecidable_reason)np_serialize_varint(serializer, *reason, NP_REASON_COUNT - 1);
        break;
    }
    case NP_FIELD_SHAPE:
        serialize_shape(serializer, member);
        break;
    default:
        serialize_reference_field(serializer, comparison, field, record);
        break;
    }
}

/* Returns the field with the smallest offset above `offset`, or NULL. */
static const np_field *find_next_field(const np_field_table *table, size_t offset)
{
    const np_field *next = nullptr;
    for (size_t i = 0; i < table->field_count; i++) {
        const np_field *field = &table->fields[i];
        if (field->offset > offset && (!next || field->offset < next->offset)) {
            next = field;
        }
    }
    return next;
}

static void serialize_record(np_serializer *serializer, const nnpar_comparison *comparison,
                             const np_field_table *table, void *record)
{
    *(size_t *)record = table->public_size; /* the `size` member of a public struct */
    for (const np_field *field = find_next_field(table, 0); field;
         field = find_next_field(table, field->offset)) {
        serialize_field(serializer, comparison, field, record);
    }
}

static void serialize_findings(np_serializer *serializer, const nnpar_comparison *comparison,
                               np_finding_record **records, size_t *count)
{
    *records = np_serialize_list(serializer, *records, count, sizeof **records);
    for (size_t i = 0; i < *count; i++) {
        const nnpar_finding *finding = &(*records)[i].finding;
        serialize_record(serializer, comparison, &np_finding_fields, &(*records)[i]);
        if (serializer->status == NNPAR_OK) {
            np_serializer_check(serializer, !finding->node || finding->layer->value->producer);
        }
    }
}

static bool has_finding_at(const np_finding_record *records, size_t count, const nnpar_value *value)
{
    for (size_t i = 0; i < count; i++) {
        if (records[i].finding.layer->value == value) {
            return true;
        }
    }
    return false;
}

static bool is_layer_included(const nnpar_comparison *comparison, const bool *layer_mask,
                              size_t index)
{
    const nnpar_value *value = comparison->layers[index].layer.value;
    return (layer_mask && layer_mask[index]) ||
           has_finding_at(comparison->findings, comparison->finding_count, value) ||
           has_finding_at(comparison->minor_findings, comparison->minor_finding_count, value);
}

static void write_layers(np_serializer *serializer, nnpar_comparison *comparison,
                         const bool *layer_mask)
{
    size_t count = 0;
    for (size_t i = 0; i < comparison->layer_count; i++) {
        count += is_layer_included(comparison, layer_mask, i);
    }
    np_serialize_list(serializer, comparison->layers, &count, sizeof *comparison->layers);
    for (size_t i = 0; i < comparison->layer_count; i++) {
        if (is_layer_included(comparison, layer_mask, i)) {
            serialize_record(serializer, comparison, &np_layer_fields, &comparison->layers[i]);
        }
    }
}

static void read_layers(np_serializer *serializer, nnpar_comparison *comparison)
{
    comparison->layers = np_serialize_list(serializer, nullptr, &comparison->layer_count,
                                           sizeof *comparison->layers);
    for (size_t i = 0; i < comparison->layer_count; i++) {
        serialize_record(serializer, comparison, &np_layer_fields, &comparison->layers[i]);
    }
}

static const char **serialize_string_list(np_serializer *serializer, const char *const *strings,
                                          size_t *count)
{
    const char **list = np_serialize_list(serializer, strings, count, sizeof *strings);
    for (size_t i = 0; i < *count; i++) {
        list[i] = np_serialize_string(serializer, list[i]);
    }
    return list;
}

static void serialize_verdict(np_serializer *serializer, nnpar_comparison *comparison)
{
    comparison->verdict = (nnpar_verdict)np_serialize_varint(serializer, comparison->verdict,
                                                             NNPAR_VERDICT_INCONCLUSIVE);
    if (comparison->verdict == NNPAR_VERDICT_INCONCLUSIVE) {
        comparison->inconclusive_reason =
            np_serialize_string(serializer, comparison->inconclusive_reason);
        comparison->is_uninformative = np_serialize_bool(serializer, comparison->is_uninformative);
    }
}

static void serialize_numerics(np_serializer *serializer, np_numerics_record *numerics)
{
    numerics->scheme = np_serialize_string(serializer, numerics->scheme);
    numerics->description = np_serialize_string(serializer, numerics->description);
    numerics->source =
        (np_scheme_source)np_serialize_varint(serializer, numerics->source, NP_SCHEME_FROM_OPTION);
}

static void serialize_outputs(np_serializer *serializer, nnpar_comparison *comparison)
{
    comparison->outputs = np_serialize_list(serializer, comparison->outputs,
                                            &comparison->output_count, sizeof *comparison->outputs);
    for (size_t i = 0; i < comparison->output_count; i++) {
        np_output_record *output = &comparison->outputs[i];
        output->value = np_serialize_value(serializer, output->value);
        output->task = np_serialize_string(serializer, output->task);
        output->state =
            (np_output_state)np_serialize_varint(serializer, output->state, NP_OUTPUT_MISSING);
        output->agreement = np_serialize_double(serializer, output->agreement);
        output->sqnr_db = np_serialize_double(serializer, output->sqnr_db);
        output->quality = np_serialize_quality(serializer, output->quality);
    }
    np_serializer_check(serializer, comparison->output_count == serializer->graph->output_count);
}

static const np_converted_record *serialize_converted(np_serializer *serializer,
                                                      const np_converted_record *source)
{
    np_converted_record *record = np_serialize_bool(serializer, source != nullptr)
                                      ? serialize_single_item(serializer, source, sizeof *source)
                                      : nullptr;
    if (!record) {
        return nullptr;
    }
    record->stage_label = np_serialize_string(serializer, record->stage_label);
    record->is_input_generated = np_serialize_bool(serializer, record->is_input_generated);
    record->is_partial = np_serialize_bool(serializer, record->is_partial);
    record->unconfirmed_count = serialize_size(serializer, record->unconfirmed_count);
    np_skipped_record *skipped =
        np_serialize_list(serializer, record->skipped, &record->skipped_count, sizeof *skipped);
    for (size_t i = 0; i < record->skipped_count; i++) {
        skipped[i].name = np_serialize_string(serializer, skipped[i].name);
        skipped[i].type = np_serialize_string(serializer, skipped[i].type);
    }
    record->skipped = skipped;
    return record;
}

static void serialize_comparison(np_serializer *serializer, nnpar_comparison *comparison,
                                 const bool *layer_mask)
{
    comparison->graph = (nnpar_graph *)serializer->graph;
    comparison->dump_path = np_serialize_optional_string(serializer, comparison->dump_path);
    comparison->tier =
        (nnpar_tier)np_serialize_varint(serializer, comparison->tier, NNPAR_TIER_EXACT);
    serialize_verdict(serializer, comparison);
    serialize_numerics(serializer, &comparison->numerics);
    serialize_outputs(serializer, comparison);
    comparison->converted = serialize_converted(serializer, comparison->converted);
    comparison->precision = serialize_dtype(serializer, comparison->precision);
    comparison->is_input_as_given = np_serialize_bool(serializer, comparison->is_input_as_given);
    if (serializer->arena) {
        read_layers(serializer, comparison);
    } else {
        write_layers(serializer, comparison, layer_mask);
    }
    serialize_findings(serializer, comparison, &comparison->findings, &comparison->finding_count);
    serialize_findings(serializer, comparison, &comparison->minor_findings,
                       &comparison->minor_finding_count);
    comparison->unpaired =
        serialize_string_list(serializer, comparison->unpaired, &comparison->unpaired_count);
    comparison->constant_count = serialize_size(serializer, comparison->constant_count);
    np_warnings *warnings = &comparison->warnings;
    warnings->lines = (char **)serialize_string_list(
        serializer, (const char *const *)warnings->lines, &warnings->count);
    size_t marked_count = warnings->count;
    warnings->marked_lines = (char **)serialize_string_list(
        serializer, (const char *const *)warnings->marked_lines, &marked_count);
    np_serializer_check(serializer, marked_count == warnings->count);
}

void np_serialize_summary(np_serializer *serializer, np_summary *summary, const bool *layer_mask)
{
    summary->name = np_serialize_optional_string(serializer, summary->name);
    summary->stage = np_serialize_string(serializer, summary->stage);
    summary->input_fingerprint =
        (uint32_t)np_serialize_varint(serializer, summary->input_fingerprint, UINT32_MAX);
    summary->comparison =
        serialize_single_item(serializer, summary->comparison, sizeof *summary->comparison);
    if (summary->comparison) {
        serialize_comparison(serializer, summary->comparison, layer_mask);
    }
}

void np_serialize_request(np_serializer *serializer, np_request *request)
{
    request->index = serialize_size(serializer, request->index);
    np_serialize_summary(serializer, &request->source, nullptr);
    request->finding_index = serialize_size(serializer, request->finding_index);
    np_serialize_summary(serializer, &request->destination, nullptr);
    if (serializer->status == NNPAR_OK) {
        np_serializer_check(serializer,
                            request->finding_index < request->source.comparison->finding_count);
    }
}

void np_serialize_response(np_serializer *serializer, np_response *response)
{
    response->index = serialize_size(serializer, response->index);
    response->checksum = (uint32_t)np_serialize_varint(serializer, response->checksum, UINT32_MAX);
    response->is_confirmed = np_serialize_bool(serializer, response->is_confirmed);
}
