/* Reads the findings and metrics of a JSON report, of this release or of 1.0.0, as a baseline. */
#include "formats/report_file.h"

#include <math.h>
#include <string.h>

constexpr double EXACT_DB = 200; /* as reports write an error of zero */

/* The report is traversed twice: to count, while `strings` is NULL, and then to fill. */
typedef struct {
    nnpar_baseline baseline;
    nnpar_baseline_finding *findings;
    nnpar_baseline_metric *metrics;
    char *strings;
    size_t string_size;
    size_t stage_index;
} baseline_reader;

static const char *get_string(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(np_get_json_member(object, key));
}

/* Returns NaN if the member is absent or null. */
static double get_number(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(np_get_json_member(object, key));
}

static const char *copy_string(baseline_reader *reader, const char *text)
{
    char *copy = text && reader->strings ? reader->strings + reader->string_size : nullptr;
    size_t size = text ? strlen(text) + 1 : 0;
    reader->string_size += size;
    return copy ? memcpy(copy, text, size) : nullptr;
}

static void add_finding(baseline_reader *reader, const char *node, const char *output,
                        const char *cause)
{
    if (!output || !cause) {
        return;
    }
    nnpar_baseline_finding finding = {sizeof finding, reader->stage_index};
    finding.node = copy_string(reader, node);
    finding.output = copy_string(reader, output);
    finding.cause = copy_string(reader, cause);
    if (reader->strings) {
        reader->findings[reader->baseline.finding_count] = finding;
    }
    reader->baseline.finding_count++;
}

static void add_metric(baseline_reader *reader, nnpar_baseline_metric metric)
{
    if (!metric.name || isnan(metric.value)) {
        return;
    }
    metric.size = sizeof metric;
    metric.stage_index = reader->stage_index;
    metric.output = copy_string(reader, metric.output);
    metric.name = copy_string(reader, metric.name);
    metric.task = copy_string(reader, metric.task);
    metric.standard_error = fmax(metric.standard_error, 0);
    if (reader->strings) {
        reader->metrics[reader->baseline.metric_count] = metric;
    }
    reader->baseline.metric_count++;
}

static void read_finding(baseline_reader *reader, const cJSON *finding)
{
    const cJSON *culprit = np_get_json_member(finding, "culprit");
    const char *cause = get_string(np_get_json_member(finding, "cause"), "kind");
    const cJSON *repeated = np_get_json_child(np_get_json_member(finding, "repeated_nodes"));
    if (!repeated) {
        add_finding(reader, get_string(culprit, "node"), get_string(culprit, "output"), cause);
    }
    for (; repeated; repeated = repeated->next) {
        add_finding(reader, nullptr, cJSON_GetStringValue(repeated), cause);
    }
}

/* A quantization's report has its task metrics in a nested object. */
static void read_output(baseline_reader *reader, const cJSON *output)
{
    static const char *const keys[][2] = {{"agreement", "agreement_standard_error"},
                                          {"target_accuracy", "accuracy_standard_error"}};
    const char *name = get_string(output, "name");
    const cJSON *nested = np_get_json_member(output, "metrics");
    const cJSON *metrics = nested ? nested : output;
    if (!name) {
        return;
    }
    add_metric(reader, (nnpar_baseline_metric){
                           .output = name, "sqnr_db", nullptr, get_number(output, "sqnr_db")});
    if (strcmp(np_get_json_string(np_get_json_member(output, "state")), "passes") == 0 ||
        cJSON_IsTrue(np_get_json_member(output, "usable"))) {
        add_metric(reader, (nnpar_baseline_metric){.output = name, "passes", nullptr, 1});
    }
    if (get_number(metrics, "sample_count") > 1) {
        add_metric(reader, (nnpar_baseline_metric){.output = name,
                                                   "sample_count",
                                                   nullptr,
                                                   get_number(metrics, "sample_count")});
    }
    for (size_t i = 0; np_get_json_member(metrics, "sample_count") && i < COUNT(keys); i++) {
        add_metric(reader, (nnpar_baseline_metric){.output = name,
                                                   keys[i][0],
                                                   get_string(metrics, "task"),
                                                   get_number(metrics, keys[i][0]),
                                                   get_number(metrics, keys[i][1])});
    }
}

/* A comparison of release 1.0.0 has no `outputs`, but its layers have their errors. */
static size_t read_output_layers(baseline_reader *reader, const cJSON *report,
                                 const nnpar_graph *graph)
{
    size_t known_count = 0;
    for (const cJSON *layer = np_get_json_child(np_get_json_member(report, "layers")); layer;
         layer = layer->next) {
        const char *name = get_string(layer, "output");
        const nnpar_value *value = name ? nnpar_graph_find_value(graph, name) : nullptr;
        const cJSON *error = np_get_json_member(layer, "accumulated");
        double sqnr_db =
            get_number(error, "relative") == 0 ? EXACT_DB : get_number(error, "sqnr_db");
        known_count += value != nullptr;
        for (size_t i = 0; i < nnpar_graph_output_count(graph); i++) {
            if (nnpar_graph_output(graph, i) == value &&
                get_number(error, "nonfinite_mismatches") == 0) {
                add_metric(reader,
                           (nnpar_baseline_metric){.output = name, "sqnr_db", nullptr, sqnr_db});
            }
        }
    }
    return known_count;
}

static void read_stage(baseline_reader *reader, const cJSON *stage)
{
    const cJSON *findings = np_get_json_member(stage, "findings");
    if (!findings) {
        read_finding(reader, stage); /* the first one only */
    }
    for (const cJSON *item = np_get_json_child(findings); item; item = item->next) {
        read_finding(reader, item);
    }
    for (const cJSON *item = np_get_json_child(np_get_json_member(stage, "outputs")); item;
         item = item->next) {
        read_output(reader, item);
    }
    for (const cJSON *item = np_get_json_child(np_get_json_member(stage, "custom_metrics")); item;
         item = item->next) {
        add_metric(reader, (nnpar_baseline_metric){.name = get_string(item, "name"),
                                                   .value = get_number(item, "target")});
    }
}

/* Returns false if the report has layers, and the graph has none of them. In release 1.0.0, only
 * the first stage that diverges has all of its findings, at the top level. */
static bool read_report(baseline_reader *reader, const cJSON *report, const nnpar_graph *graph)
{
    const cJSON *stages = np_get_json_member(report, "stages");
    const char *broken_stage = get_string(report, "broken_stage");
    bool has_outputs = np_get_json_member(report, "outputs");
    reader->baseline.command = copy_string(reader, get_string(report, "command"));
    reader->baseline.stage_count = (size_t)cJSON_GetArraySize(stages);
    size_t known_count = 1;
    const cJSON *stage = np_get_json_child(stages);
    for (reader->stage_index = 0; stage || reader->stage_index == 0; reader->stage_index++) {
        const char *label = get_string(stage, "label");
        bool is_top_level =
            !stage || (!has_outputs && label && broken_stage && strcmp(label, broken_stage) == 0);
        read_stage(reader, is_top_level ? report : stage);
        if (is_top_level && !has_outputs) {
            known_count = read_output_layers(reader, report, graph);
        }
        stage = stage ? stage->next : nullptr;
    }
    return known_count > 0;
}

static nnpar_status create_baseline(const np_source_file *origin, const cJSON *report,
                                    const nnpar_graph *graph, nnpar_baseline **out)
{
    baseline_reader counts = {};
    TRY(np_check_report_file(origin, report));
    if (!read_report(&counts, report, graph)) {
        return FAIL(origin, NNPAR_INVALID_ARGUMENT,
                    "report is of another model: this one has none of its layers");
    }
    size_t finding_count = counts.baseline.finding_count;
    size_t metric_count = counts.baseline.metric_count;
    size_t size = sizeof **out + finding_count * (sizeof(void *) + sizeof *counts.findings) +
                  metric_count * (sizeof(void *) + sizeof *counts.metrics) + counts.string_size;
    void *memory;
    TRY(np_prefix_source_path(origin, nnpar_memory_new(origin->ctx, size, 1, &memory)));
    *out = memory;
    const nnpar_baseline_finding **findings = (const nnpar_baseline_finding **)(*out + 1);
    const nnpar_baseline_metric **metrics =
        (const nnpar_baseline_metric **)(findings + finding_count);
    baseline_reader reader = {{sizeof **out, .findings = findings, .metrics = metrics}};
    reader.findings = (nnpar_baseline_finding *)(metrics + metric_count);
    reader.metrics = (nnpar_baseline_metric *)(reader.findings + finding_count);
    reader.strings = (char *)(reader.metrics + metric_count);
    read_report(&reader, report, graph);
    for (size_t i = 0; i < finding_count; i++) {
        findings[i] = &reader.findings[i];
    }
    for (size_t i = 0; i < metric_count; i++) {
        metrics[i] = &reader.metrics[i];
    }
    **out = reader.baseline;
    return NNPAR_OK;
}

nnpar_status nnpar_formats_load_baseline(nnpar_context *ctx, const char *path,
                                         const nnpar_graph *graph, nnpar_baseline **out)
{
    if (!ctx) {
        return NNPAR_INVALID_ARGUMENT;
    }
    if (!path || !graph || !out) {
        nnpar_context_set_message(ctx,
                                  "nnpar_formats_load_baseline requires: path && graph && out");
        return NNPAR_INVALID_ARGUMENT;
    }
    *out = nullptr;
    np_source_file origin = {ctx, path};
    cJSON *report;
    TRY(np_load_json(&origin, nullptr, &report));
    nnpar_status status = create_baseline(&origin, report, graph, out);
    cJSON_Delete(report);
    return status;
}
