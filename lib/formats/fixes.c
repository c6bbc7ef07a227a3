/* Reads the findings from a JSON report of `nnparity compare`. */
#include "formats/report_file.h"

#include <string.h>

constexpr int SCHEMA_VERSION = 1;

static bool is_proven(const cJSON *finding)
{
    return cJSON_IsTrue(np_get_json_member(np_get_json_member(finding, "cause"), "proven"));
}

static const char *get_nested_string(const cJSON *finding, const char *object_key, const char *key)
{
    return np_get_json_string(np_get_json_member(np_get_json_member(finding, object_key), key));
}

static const cJSON *get_cause_numbers(const cJSON *finding)
{
    return np_get_json_member(np_get_json_member(finding, "cause"), "numbers");
}

/* The transform of `input` that the compared model compensated, or "". */
static const char *find_compared_transform(const cJSON *report, const char *input)
{
    for (const cJSON *item = np_get_json_child(np_get_json_member(report, "input_fixes")); item;
         item = item->next) {
        if (strcmp(np_get_json_string(np_get_json_member(item, "input")), input) == 0) {
            return np_get_json_string(np_get_json_member(item, "transform"));
        }
    }
    return "";
}

nnpar_status np_check_report_file(const np_source_file *origin, const cJSON *report)
{
    const cJSON *schema = np_get_json_member(report, "schema");
    if (!schema || !cJSON_IsNumber(schema) ||
        !cJSON_IsString(np_get_json_member(report, "verdict")) ||
        !cJSON_IsArray(np_get_json_member(report, "findings"))) {
        return FAIL(
            origin, NNPAR_MALFORMED,
            "file is not a comparison report: expected the keys 'schema' (number), 'verdict' "
            "(string) and 'findings' (array); write one with the --json option of compare");
    }
    if (schema->valuedouble != (double)SCHEMA_VERSION) {
        return FAIL(origin, NNPAR_UNSUPPORTED,
                    "report has schema %d, expected schema %d; compare again", schema->valueint,
                    SCHEMA_VERSION);
    }
    return NNPAR_OK;
}

/* `location` is a finding's "culprit" or an element of "layers", which have the same keys. */
static nnpar_status check_location(const np_source_file *origin, const nnpar_graph *graph,
                                   const cJSON *location)
{
    const char *name = np_get_json_string(np_get_json_member(location, "output"));
    const char *type = np_get_json_string(np_get_json_member(location, "op"));
    if (!name[0] || !type[0]) {
        return FAIL(
            origin, NNPAR_MALFORMED,
            "a finding or layer has no key '%s', expected a non-empty string; compare again",
            name[0] ? "op" : "output");
    }
    const nnpar_value *value = nnpar_graph_find_value(graph, name);
    const nnpar_node *node = value ? nnpar_value_producer(value) : nullptr;
    if (!value || strcmp(type, node ? nnpar_node_op_type(node) : "Input") != 0) {
        return FAIL(origin, NNPAR_INVALID_ARGUMENT,
                    "report is of another model: this one has no %s that produces '%s'; pass the "
                    "model that was compared",
                    type, name);
    }
    return NNPAR_OK;
}

static bool is_inconclusive(const cJSON *report)
{
    return strcmp(np_get_json_string(np_get_json_member(report, "verdict")), "inconclusive") == 0;
}

typedef struct {
    const np_source_file *origin;
    const nnpar_graph *graph;
    const cJSON *report;
    bool includes_unproven;
    size_t count;
    size_t number_count;
    size_t byte_count;
} fix_reader;

/* Returns the name of the finding's location `index`, or NULL. A repeated fault has several. */
static const char *get_location(const fix_reader *reader, const cJSON *finding, int index)
{
    const cJSON *repeated = np_get_json_member(finding, "repeated_nodes");
    if (!is_proven(finding) && !reader->includes_unproven) {
        return nullptr;
    }
    if (cJSON_GetArraySize(repeated) > 0) {
        return cJSON_GetStringValue(cJSON_GetArrayItem(repeated, index));
    }
    return index == 0 ? get_nested_string(finding, "culprit", "output") : nullptr;
}

static const char *get_cause(const cJSON *finding)
{
    return is_proven(finding) ? get_nested_string(finding, "cause", "kind") : "unexplained";
}

static nnpar_status measure_fixes(fix_reader *reader)
{
    const cJSON *report = reader->report;
    const cJSON *findings = np_get_json_member(report, "findings");
    for (const cJSON *layer = np_get_json_child(np_get_json_member(report, "layers")); layer;
         layer = layer->next) {
        TRY(check_location(reader->origin, reader->graph, layer));
    }
    for (const cJSON *finding = np_get_json_child(findings); finding; finding = finding->next) {
        TRY(check_location(reader->origin, reader->graph, np_get_json_member(finding, "culprit")));
        size_t number_count = (size_t)cJSON_GetArraySize(get_cause_numbers(finding));
        const char *output;
        for (int i = 0; (output = get_location(reader, finding, i)) != nullptr; i++) {
            reader->count++;
            reader->number_count += number_count;
            reader->byte_count += sizeof(nnpar_fix *) + sizeof(nnpar_fix) + strlen(output) +
                                  strlen(get_cause(finding)) +
                                  strlen(find_compared_transform(report, output)) + 3 +
                                  number_count * sizeof(double);
        }
    }
    if (reader->count == 0) {
        return FAIL(reader->origin, NNPAR_INVALID_ARGUMENT,
                    "there is nothing to fix: %s; expected a report with at least 1 proven finding",
                    np_get_json_child(findings)
                        ? "no cause is proven; dump more layers, and compare again, or add a runner"
                    : is_inconclusive(report) ? "the comparison was inconclusive"
                                              : "the comparison found no fault");
    }
    return NNPAR_OK;
}

static const char *copy_string(char **cursor, const char *text)
{
    size_t size = strlen(text) + 1;
    const char *copy = memcpy(*cursor, text, size);
    *cursor += size;
    return copy;
}

static nnpar_status read_fixes(fix_reader *reader, size_t *count, const nnpar_fix ***out)
{
    const np_source_file *origin = reader->origin;
    const cJSON *report = reader->report;
    void *memory;
    TRY(np_check_report_file(origin, report));
    TRY(measure_fixes(reader));
    TRY(np_prefix_source_path(origin,
                              nnpar_memory_new(origin->ctx, reader->byte_count, 1, &memory)));
    *out = memory;
    nnpar_fix *fix = (nnpar_fix *)(*out + reader->count);
    double *list = (double *)(fix + reader->count);
    char *cursor = (char *)(list + reader->number_count);
    for (const cJSON *item = np_get_json_child(np_get_json_member(report, "findings")); item;
         item = item->next) {
        if (!get_location(reader, item, 0)) {
            WARN(origin, "the fault at '%s' has no proven cause, and is not fixed",
                 get_nested_string(item, "culprit", "output"));
        }
        const char *output;
        for (int i = 0; (output = get_location(reader, item, i)) != nullptr; i++) {
            fix->size = sizeof *fix;
            fix->output = copy_string(&cursor, output);
            fix->cause = copy_string(&cursor, get_cause(item));
            fix->compared_transform =
                np_get_json_member(report, "input_fixes")
                    ? copy_string(&cursor, find_compared_transform(report, output))
                    : nullptr;
            fix->numbers = list;
            for (const cJSON *number = np_get_json_child(get_cause_numbers(item)); number;
                 number = number->next) {
                *list++ = cJSON_GetNumberValue(number);
            }
            fix->number_count = (size_t)(list - fix->numbers);
            (*out)[(*count)++] = fix++;
        }
    }
    return NNPAR_OK;
}

static nnpar_status load_report(nnpar_context *ctx, const char *path, const nnpar_graph *graph,
                                bool includes_unproven, size_t *count, const nnpar_fix ***out)
{
    if (!ctx) {
        return NNPAR_INVALID_ARGUMENT;
    }
    if (!path || !graph || !count || !out) {
        nnpar_context_set_message(ctx, includes_unproven
                                           ? "nnpar_formats_load_findings: an argument is NULL"
                                           : "nnpar_formats_load_fixes: an argument is NULL");
        return NNPAR_INVALID_ARGUMENT;
    }
    *count = 0;
    *out = nullptr;
    np_source_file origin = {ctx, path};
    cJSON *report;
    TRY(np_load_json(&origin, nullptr, &report));
    nnpar_status status =
        read_fixes(&(fix_reader){&origin, graph, report, includes_unproven}, count, out);
    cJSON_Delete(report);
    return status;
}

nnpar_status nnpar_formats_load_fixes(nnpar_context *ctx, const char *path,
                                      const nnpar_graph *graph, size_t *count,
                                      const nnpar_fix ***out)
{
    return load_report(ctx, path, graph, false, count, out);
}

nnpar_status nnpar_formats_load_findings(nnpar_context *ctx, const char *path,
                                         const nnpar_graph *graph, size_t *count,
                                         const nnpar_fix ***out)
{
    return load_report(ctx, path, graph, true, count, out);
}
