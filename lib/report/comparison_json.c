/* Writes a comparison as JSON. */
#include "jobs/convert/fix.h"
#include "report/comparison_parts.h"
#include "report/fault_model.h"
#include "report/input_fix.h"
#include "report/tasks.h"

static bool is_fixable(const nnpar_comparison *comparison)
{
    bool fixable = false;
    for (size_t i = 0; i < comparison->finding_count; i++) {
        fixable |= np_is_finding_fixable(&comparison->findings[i]);
    }
    return fixable;
}

void np_json_write_findings(np_json *json, const char *key, const np_finding_record *findings,
                            size_t count)
{
    np_json_open(json, key, '[');
    for (size_t i = 0; i < count; i++) {
        np_json_write_finding(json, &findings[i]);
    }
    np_json_close(json, ']');
}

static void write_numerics(np_json *json, const np_numerics_record *numerics)
{
    static const char *const sources[] = {"inferred", "dump", "model", "option"};
    np_json_open(json, "numerics", '{');
    np_json_write_string(json, "scheme", numerics->scheme);
    np_json_write_message(json, "description", numerics->description);
    np_json_write_string(json, "source", sources[numerics->source]);
    np_json_close(json, '}');
}

void np_json_write_comparison(np_json *json, const nnpar_comparison *comparison)
{
    np_json_write_string(json, "model", np_get_model_path(comparison->graph, json->redaction));
    np_json_write_dump_path(json, comparison->dump_path, comparison->sample_count);
    if (json->redaction != NP_REDACT_NOTHING) {
        np_json_write_bool(json, "has_dump", comparison->dump_path);
    }
    np_json_write_verdict(json, comparison);
    np_json_write_findings(json, "findings", comparison->findings, comparison->finding_count);
    np_json_write_findings(json, "minor_findings", comparison->minor_findings,
                           comparison->minor_finding_count);
    write_numerics(json, &comparison->numerics);
    np_json_write_outputs(json, comparison);
    np_json_write_baseline(json, comparison->gate);
    np_json_write_input_fixes(json, comparison);
    np_json_write_fault_model(json, comparison);
    np_json_write_bool(json, "fixable", is_fixable(comparison));
    np_json_write_warnings(json, &comparison->warnings);
    np_json_write_string(json, "precision", nnpar_dtype_name(comparison->precision));
    np_json_open(json, "layers", '[');
    for (size_t i = 0; i < comparison->layer_count; i++) {
        np_json_write_layer(json, &comparison->layers[i]);
    }
    np_json_close(json, ']');
    np_json_open(json, "unpaired", '[');
    for (size_t i = 0; i < comparison->unpaired_count; i++) {
        np_json_write_string(json, nullptr, comparison->unpaired[i]);
    }
    np_json_close(json, ']');
    np_json_write_scope(json, comparison);
    np_json_write_reference_info(json, comparison->tier);
}
