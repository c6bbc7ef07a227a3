/* Writes the records of a comparison as JSON, from their field tables. */
#include "compare/result/advice.h"
#include "compare/result/fields.h"
#include "faults/input_transform.h"
#include "report/comparison_parts.h"

#include <math.h>

static void write_object(np_json *json, const char *key, const np_field_table *table,
                         const void *record);

const char *np_get_layer_state_name(nnpar_layer_state state)
{
    static const char *const names[] = {"agrees", "diverges", "unchecked"};
    return names[state];
}

static const char *get_reason_name(np_undecidable_reason reason)
{
    static const char *const names[] = {
        [NP_REASON_NONE] = nullptr,
        [NP_REASON_NOT_COMPUTED] = "not_computed",
        [NP_REASON_NONFINITE] = "nonfinite",
        [NP_REASON_NEAR_ZERO] = "near_zero",
        [NP_REASON_TOO_FEW_VALUES] = "too_few_values",
        [NP_REASON_EXCESSIVE_NOISE] = "excessive_noise",
        [NP_REASON_UNSTABLE_ORDER] = "unstable_order",
        [NP_REASON_UNCERTAIN_SCALE] = "uncertain_scale",
        [NP_REASON_UNKNOWN_PRECISION] = "unknown_precision",
        [NP_REASON_RESCALED] = "rescaled",
        [NP_REASON_CONTRADICTED] = "contradicted",
        [NP_REASON_UNRELATED] = "unrelated",
        [NP_REASON_HIDDEN_SATURATION] = "hidden_saturation",
        [NP_REASON_UNCONFIRMED] = "unconfirmed",
        [NP_REASON_COARSE_TEXT] = "coarse_text",
    };
    static_assert(NP_COUNT(names) == NP_REASON_COUNT);
    return names[reason];
}

static void write_optional_index(np_json *json, const char *key, int64_t index)
{
    if (index >= 0) {
        np_json_write_int(json, key, index);
    } else {
        np_json_write_string(json, key, nullptr);
    }
}

static void write_node_list(np_json *json, const char *key, const nnpar_node *const *nodes,
                            size_t count)
{
    np_json_open(json, key, '[');
    for (size_t i = 0; i < count; i++) {
        np_json_write_string(json, nullptr, np_node_get_first_output(nodes[i])->name);
    }
    np_json_close(json, ']');
}

static void write_explanation_list(np_json *json, const char *key,
                                   const nnpar_explanation *const *explanations, size_t count)
{
    np_json_open(json, key, '[');
    for (size_t i = 0; i < count; i++) {
        write_object(json, nullptr, &np_explanation_fields, explanations[i]);
    }
    np_json_close(json, ']');
}

/* `convert --fix` reads these parameters to compensate a preprocessing fault. */
static void write_input_transform(np_json *json, const char *key, const np_finding_record *record)
{
    double parameters[NP_MAX_INPUT_TRANSFORM_PARAMETERS];
    size_t count =
        record->finding.proven ? np_encode_input_transform(&record->hypothesis, parameters) : 0;
    np_json_open(json, key, '[');
    for (size_t i = 0; i < count; i++) {
        np_json_write_parameter(json, nullptr, parameters[i]);
    }
    np_json_close(json, ']');
}

/* Handles the field types that refer to the graph or to other records. */
static void write_reference_field(np_json *json, const np_field *field, const void *record)
{
    const char *key = field->json_key;
    const void *member = (const char *)record + field->offset;
    const void *related = (const char *)record + field->related_offset;
    switch (field->type) {
    case NP_FIELD_OPTIONAL_NODE: {
        const nnpar_node *node = *(const nnpar_node *const *)member;
        np_json_write_string(json, key, node ? np_node_get_label(node) : nullptr);
        break;
    }
    case NP_FIELD_VALUE: {
        const nnpar_value *value = *(const nnpar_value *const *)member;
        np_json_write_node(json, value->producer, value);
        break;
    }
    case NP_FIELD_NODE_OUTPUT:
        np_json_write_node(json, *(const nnpar_node *const *)related,
                           *(const nnpar_value *const *)member);
        break;
    case NP_FIELD_LAYER:
        np_json_write_string(json, key, (*(const nnpar_layer *const *)member)->value->name);
        break;
    case NP_FIELD_METRICS:
        write_object(json, key, &np_metrics_fields, *(const nnpar_metrics *const *)member);
        break;
    case NP_FIELD_NODE_LIST:
        write_node_list(json, key, *(const nnpar_node *const *const *)member,
                        *(const size_t *)related);
        break;
    case NP_FIELD_EXPLANATION_LIST:
        write_explanation_list(json, key, *(const nnpar_explanation *const *const *)member,
                               *(const size_t *)related);
        break;
    case NP_FIELD_HYPOTHESIS:
        write_input_transform(json, key, record);
        break;
    default:
        break;
    }
}

static void write_field(np_json *json, const np_field *field, const void *record)
{
    const char *key = field->json_key;
    const void *member = (const char *)record + field->offset;
    const void *related = (const char *)record + field->related_offset;
    switch (field->type) {
    case NP_FIELD_BOOL:
        np_json_write_bool(json, key, *(const bool *)member);
        break;
    case NP_FIELD_INT_FLAG:
        np_json_write_bool(json, key, *(const int *)member);
        break;
    case NP_FIELD_SIZE:
        np_json_write_int(json, key, (int64_t)*(const size_t *)member);
        break;
    case NP_FIELD_UINT64:
        np_json_write_int(json, key, (int64_t)*(const uint64_t *)member);
        break;
    case NP_FIELD_OPTIONAL_INDEX:
        write_optional_index(json, key, *(const int64_t *)member);
        break;
    case NP_FIELD_DOUBLE:
        np_json_write_double(json, key, *(const double *)member);
        break;
    case NP_FIELD_OPTIONAL_DOUBLE:
        np_json_write_double(json, key, *(const int *)related ? *(const double *)member : NAN);
        break;
    case NP_FIELD_DATUM:
        np_json_write_tensor_value(json, key, *(const double *)member);
        break;
    case NP_FIELD_STRING:
        np_json_write_string(json, key, *(const char *const *)member);
        break;
    case NP_FIELD_SENTENCE:
    case NP_FIELD_OPTIONAL_SENTENCE:
        np_json_write_message(json, key, *(const char *const *)member);
        break;
    case NP_FIELD_DTYPE:
        np_json_write_string(json, key, nnpar_dtype_name(*(const nnpar_dtype *)member));
        break;
    case NP_FIELD_LAYER_STATE:
        np_json_write_string(json, key,
                             np_get_layer_state_name(*(const nnpar_layer_state *)member));
        break;
    case NP_FIELD_UNDECIDABLE_REASON:
        np_json_write_string(json, key, get_reason_name(*(const np_undecidable_reason *)member));
        break;
    case NP_FIELD_SHAPE:
        np_json_write_shape(json, key, member);
        break;
    default:
        write_reference_field(json, field, record);
        break;
    }
}

static void write_fields(np_json *json, const np_field_table *table, np_field_group group,
                         const void *record)
{
    for (size_t i = 0; i < table->field_count; i++) {
        if (table->fields[i].json_key && table->fields[i].group == group) {
            write_field(json, &table->fields[i], record);
        }
    }
}

/* Writes null if `record` is NULL. */
static void write_group(np_json *json, const char *key, const np_field_table *table,
                        np_field_group group, const void *record)
{
    if (!record) {
        np_json_write_string(json, key, nullptr);
        return;
    }
    np_json_open(json, key, '{');
    write_fields(json, table, group, record);
    np_json_close(json, '}');
}

static void write_object(np_json *json, const char *key, const np_field_table *table,
                         const void *record)
{
    write_group(json, key, table, NP_GROUP_RECORD, record);
}

/* Either the culprit's output or the diverging tensor may disclose an input. Returns the redaction
 * level that the caller must restore. */
static np_redaction enter_finding(np_json *json, const nnpar_finding *finding)
{
    np_redaction previous = np_json_enter_tensor(json, finding->output->name);
    np_json_enter_tensor(json, finding->layer->value->name);
    return previous;
}

static void write_culprit_and_cause(np_json *json, const np_finding_record *record)
{
    write_group(json, "culprit", &np_finding_fields, NP_GROUP_CULPRIT, record);
    write_group(json, "cause", &np_finding_fields, NP_GROUP_CAUSE, record);
}

void np_json_write_finding(np_json *json, const np_finding_record *record)
{
    np_redaction previous = enter_finding(json, &record->finding);
    np_json_open(json, nullptr, '{');
    write_culprit_and_cause(json, record);
    write_fields(json, &np_finding_fields, NP_GROUP_RECORD, record);
    np_json_write_string(json, "advice", np_get_finding_advice(record));
    np_json_write_string(json, "dump_name", record->finding.layer->dump_name);
    np_json_close(json, '}');
    json->redaction = previous;
}

void np_json_write_layer(np_json *json, const np_layer_record *record)
{
    np_redaction previous = np_json_enter_tensor(json, record->layer.value->name);
    write_object(json, nullptr, &np_layer_fields, record);
    json->redaction = previous;
}

static void write_inconclusive_reason(np_json *json, const char *reason)
{
    np_redaction previous = json->redaction;
    json->redaction = np_get_warning_redaction(previous);
    np_json_write_message(json, "inconclusive_reason", reason);
    json->redaction = previous;
}

void np_json_write_verdict(np_json *json, const nnpar_comparison *comparison)
{
    static const char *const verdicts[] = {"match", "noise", "diverged", "inconclusive"};
    np_json_write_string(json, "verdict", verdicts[comparison->verdict]);
    write_inconclusive_reason(json, comparison->inconclusive_reason);
    const np_finding_record *first = comparison->finding_count > 0 ? comparison->findings : nullptr;
    np_redaction previous = first ? enter_finding(json, &first->finding) : json->redaction;
    write_culprit_and_cause(json, first);
    json->redaction = previous;
}
