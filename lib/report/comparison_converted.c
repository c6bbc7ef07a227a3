/* Reports the scope of a comparison with a converted model, and the vendor's layer names. */
#include "report/comparison_parts.h"

#include <string.h>

constexpr size_t MAX_LISTED_SKIPPED = 4;

const char *np_get_vendor_layer_name(const nnpar_comparison *comparison, const nnpar_layer *layer)
{
    return comparison->converted && strcmp(layer->dump_name, layer->value->name) != 0
               ? layer->dump_name
               : nullptr;
}

void np_text_append_vendor_layer(np_text *text, const nnpar_comparison *comparison,
                                 const nnpar_layer *layer)
{
    const char *name = np_get_vendor_layer_name(comparison, layer);
    if (name) {
        np_text_printf(text, ", converted to the layer '");
        np_text_append_name(text, name, 0);
        np_text_printf(text, "'");
    }
}

/* Returns the record of the shown stage, or else of the last one that is a converted model. */
static const np_converted_record *find_record(const nnpar_comparison *comparison)
{
    const np_converted_record *record = comparison->converted;
    for (size_t i = comparison->stage_count; !record && i-- > 0;) {
        record = comparison->stages[i].comparison->converted;
    }
    return record;
}

static bool has_dumped_stage(const nnpar_comparison *comparison)
{
    for (size_t i = 0; i < comparison->stage_count; i++) {
        if (!comparison->stages[i].comparison->converted) {
            return true;
        }
    }
    return false;
}

static void append_skipped_layers(np_text *text, const np_converted_record *record)
{
    for (size_t i = 0; i < NP_MIN(record->skipped_count, MAX_LISTED_SKIPPED); i++) {
        np_text_printf(text, "%s'", i == 0 ? "Skipped the file's " : ", ");
        np_text_append_name(text, record->skipped[i].name, 0);
        np_text_printf(text, "' (");
        np_text_append_name(text, record->skipped[i].type, 0);
        np_text_printf(text, ")");
    }
    if (record->skipped_count > MAX_LISTED_SKIPPED) {
        np_text_printf(text, " and %zu more", record->skipped_count - MAX_LISTED_SKIPPED);
    }
    np_text_printf(text, "%s", record->skipped_count > 0 ? ", which cannot be run.\n" : "");
}

/* Such layers need an action only if they leave the verdict inconclusive. */
static void append_unconfirmed_layers(np_text *text, const np_converted_record *record)
{
    np_text_printf(text, "The meaning of %zu converted layer%s, %s'", record->unconfirmed_count,
                   np_get_plural_suffix(record->unconfirmed_count),
                   record->unconfirmed_count > 1 ? "such as " : "");
    np_text_append_name(text, record->first_unconfirmed_layer, 0);
    np_text_printf(text, "', is assumed; a dump of the vendor's engine would confirm it.\n");
}

static void append_calibration_advice(np_text *text, const np_converted_record *record)
{
    np_text_printf(text, "A generated input does not test the calibration: the file quantizes '");
    np_text_append_name(text, record->calibrated_input->name, 0);
    np_text_printf(text,
                   "' to [" NP_VALUE("%.4g")
                   ", " NP_VALUE("%.4g")
                   "]. Pass a real sample with --input.\n",
                   record->calibrated_min, record->calibrated_max);
}

void np_text_append_converted_scope(np_text *text, const nnpar_comparison *comparison,
                                    unsigned flags)
{
    const np_converted_record *record = find_record(comparison);
    if (!record) {
        return;
    }
    append_skipped_layers(text, record);
    if (record->is_partial) {
        np_text_printf(text, "The file holds only a part of the model; the rest is unchecked.\n");
    }
    bool is_inconclusive = comparison->verdict == NNPAR_VERDICT_INCONCLUSIVE;
    if (record->first_unconfirmed_layer && (is_inconclusive || np_has_details(flags))) {
        append_unconfirmed_layers(text, record);
    }
    np_text_printf(text, "Checked the converted file");
    if (*record->stage_label && comparison->stage_count == 0) {
        np_text_printf(text, " (");
        np_text_append_name(text, record->stage_label, 0);
        np_text_printf(text, ")");
    }
    np_text_printf(text, "%s%s.\n", record->is_input_generated ? " on a generated input" : "",
                   has_dumped_stage(comparison) ? "; only the dumps show the vendor's engine"
                                                : ", not the vendor's engine");
    if (record->calibrated_input && comparison->finding_count == 0 && !is_inconclusive) {
        append_calibration_advice(text, record);
    }
}

void np_json_write_converted(np_json *json, const nnpar_comparison *comparison)
{
    const np_converted_record *record = comparison->converted;
    if (!record) {
        np_json_write_string(json, "converted", nullptr);
        return;
    }
    np_json_open(json, "converted", '{');
    np_json_write_string(json, "stage", *record->stage_label ? record->stage_label : nullptr);
    np_json_write_bool(json, "generated_input", record->is_input_generated);
    np_json_write_bool(json, "partial", record->is_partial);
    np_json_write_int(json, "unconfirmed_layer_count", (int64_t)record->unconfirmed_count);
    if (record->calibrated_input && json->text->redaction < NP_REDACT_VALUES) {
        np_json_open(json, "calibrated_input", '{');
        np_json_write_string(json, "name", record->calibrated_input->name);
        np_json_write_double(json, "min", record->calibrated_min);
        np_json_write_double(json, "max", record->calibrated_max);
        np_json_close(json, '}');
    } else {
        np_json_write_string(json, "calibrated_input", nullptr);
    }
    np_json_open(json, "skipped_layers", '[');
    for (size_t i = 0; i < record->skipped_count; i++) {
        np_json_open(json, nullptr, '{');
        np_json_write_string(json, "name", record->skipped[i].name);
        np_json_write_string(json, "type", record->skipped[i].type);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
    np_json_close(json, '}');
}
