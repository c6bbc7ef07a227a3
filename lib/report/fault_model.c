/* Reports which causes a comparison's fault model applies, and which it leaves out. */
#include "report/fault_model.h"

static const char *get_omission_reason(const np_fault_model_cause *cause)
{
    return cause->reason ? cause->reason : "no cause is proven";
}

void np_text_append_fault_model(np_text *text, const nnpar_comparison *comparison)
{
    const np_fault_model_record *record = comparison->fault_model;
    if (!record) {
        return;
    }
    size_t applied_count = 0;
    size_t unproven_count = 0;
    for (size_t i = 0; i < comparison->finding_count; i++) {
        const nnpar_finding *finding = &comparison->findings[i].finding;
        applied_count += record->causes[i].is_applied;
        unproven_count += !finding->proven;
        if (record->causes[i].reason) {
            np_text_printf(text, "Left out of the fault model: %s at '", finding->cause);
            np_text_append_name(text, finding->output->name, 0);
            np_text_printf(text,
                           "'; " NP_PARAMETER("%s")
                           ".\n",
                           record->causes[i].reason);
        }
    }
    if (applied_count == 0) {
        np_text_printf(text, "There is no fault model, because no cause %s.\n",
                       unproven_count == comparison->finding_count ? "is proven"
                                                                   : "can be applied");
        return;
    }
    np_text_printf(text, "The fault model applies %zu proven cause%s, in opset %lld", applied_count,
                   np_get_plural_suffix(applied_count), (long long)record->opset);
    if (unproven_count > 0) {
        np_text_printf(text, ", and lacks %zu unproven finding%s", unproven_count,
                       np_get_plural_suffix(unproven_count));
    }
    np_text_printf(text, ".\n");
}

static void write_causes(np_json *json, const nnpar_comparison *comparison, bool is_applied)
{
    np_json_open(json, is_applied ? "applied" : "left_out", '[');
    for (size_t i = 0; i < comparison->finding_count; i++) {
        const np_fault_model_cause *cause = &comparison->fault_model->causes[i];
        if (cause->is_applied != is_applied) {
            continue;
        }
        np_json_open(json, nullptr, '{');
        np_json_write_string(json, "kind", comparison->findings[i].finding.cause);
        np_json_write_string(json, "output", comparison->findings[i].finding.output->name);
        if (!is_applied) {
            np_json_write_unmarked_message(json, "reason", get_omission_reason(cause));
        }
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
}

void np_json_write_fault_model(np_json *json, const nnpar_comparison *comparison)
{
    if (comparison->fault_model) {
        np_json_open(json, "fault_model", '{');
        write_causes(json, comparison, true);
        write_causes(json, comparison, false);
        np_json_close(json, '}');
    }
}
