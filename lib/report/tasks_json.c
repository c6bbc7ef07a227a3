/* Writes task metrics, the worst samples and their previews as JSON. */
#include "report/page.h"
#include "report/tasks.h"

static void write_index(np_json *json, const char *key, size_t class_index)
{
    if (class_index == NP_NONE || json->redaction >= NP_REDACT_VALUES) {
        np_json_write_string(json, key, nullptr);
    } else {
        np_json_write_int(json, key, (int64_t)class_index);
    }
}

static void write_worst_sample(np_json *json, const np_task_report *report,
                               const np_worst_sample *sample)
{
    char default_name[32];
    np_format(default_name, sizeof default_name, "sample %zu", sample->index);
    const char *name =
        report->get_sample_name ? report->get_sample_name(report->user, sample->index) : nullptr;
    np_json_open(json, nullptr, '{');
    np_json_write_int(json, "index", (int64_t)sample->index);
    np_json_write_message(json, "name", name ? name : default_name);
    np_json_write_bool(json, "fails", sample->fails);
    np_json_write_double(json, "agreement", sample->agreement);
    np_json_write_double(json, "sqnr_db", sample->sqnr_db);
    np_json_write_int(json, "changed_count", (int64_t)sample->changed_count);
    np_json_write_int(json, "missed_box_count", (int64_t)sample->missed_box_count);
    np_json_write_int(json, "added_box_count", (int64_t)sample->added_box_count);
    write_index(json, "reference_class", sample->classes[0]);
    write_index(json, "target_class", sample->classes[1]);
    write_index(json, "label", sample->classes[2]);
    np_json_close(json, '}');
}

#define WRITE_DOUBLE(member) np_json_write_double(json, #member, metrics->member)
#define WRITE_COUNT(member) np_json_write_int(json, #member, (int64_t)metrics->member)

void np_json_write_task_metrics(np_json *json, const np_task_report *report, size_t output_index)
{
    const np_output_evaluation *output = &report->evaluation->outputs[output_index];
    const np_output_quality *quality = &report->evaluation->quality.outputs[output_index];
    const nnpar_task_metrics *metrics = &output->metrics;
    np_json_write_string(json, "task", metrics->task);
    np_json_write_bool(json, "is_task_inferred", !quality->task.is_specified);
    WRITE_COUNT(sample_count);
    WRITE_DOUBLE(agreement);
    WRITE_DOUBLE(agreement_low);
    WRITE_DOUBLE(agreement_high);
    WRITE_DOUBLE(agreement_standard_error);
    WRITE_DOUBLE(top_5);
    WRITE_DOUBLE(pixel_agreement);
    WRITE_COUNT(decision_count);
    WRITE_COUNT(clear_count);
    WRITE_COUNT(changed_count);
    WRITE_DOUBLE(threshold);
    WRITE_DOUBLE(best_threshold);
    WRITE_DOUBLE(best_iou);
    WRITE_COUNT(matched_box_count);
    WRITE_COUNT(missed_box_count);
    WRITE_COUNT(added_box_count);
    WRITE_DOUBLE(min_cosine);
    WRITE_DOUBLE(reference_accuracy);
    WRITE_DOUBLE(target_accuracy);
    WRITE_DOUBLE(accuracy_standard_error);
    WRITE_DOUBLE(reference_iou);
    WRITE_DOUBLE(target_iou);
    np_redaction previous = np_json_enter_tensor(json, quality->value->name);
    np_json_open(json, "worst_samples", '[');
    for (size_t i = 0; i < output->worst_sample_count; i++) {
        write_worst_sample(json, report, &output->worst_samples[i]);
    }
    np_json_close(json, ']');
    json->redaction = previous;
}

void np_json_write_custom_metrics(np_json *json, const np_evaluation *evaluation)
{
    np_json_open(json, "custom_metrics", '[');
    for (size_t i = 0; evaluation && i < evaluation->custom_value_count; i++) {
        np_json_open(json, nullptr, '{');
        np_json_write_string(json, "name", evaluation->custom_values[i].name);
        np_json_write_double(json, "reference", evaluation->custom_values[i].reference);
        np_json_write_double(json, "target", evaluation->custom_values[i].target);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
}

static void write_boxes(np_json *json, const char *key, const np_preview_box *boxes, size_t count)
{
    np_json_open(json, key, '[');
    for (const np_preview_box *box = boxes; box < boxes + count; box++) {
        np_json_open(json, nullptr, '{');
        np_json_open(json, "corners", '[');
        for (size_t i = 0; i < NP_COUNT(box->corners); i++) {
            np_json_write_double(json, nullptr, box->corners[i]);
        }
        np_json_close(json, ']');
        np_json_write_double(json, "score", box->score);
        np_json_write_int(json, "label", (int64_t)box->label);
        np_json_write_bool(json, "is_matched", box->is_matched);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
}

static void write_preview(np_json *json, const char *output, const np_worst_sample *sample)
{
    static const char *const keys[] = {"reference", "target"};
    const np_preview *preview = sample->preview;
    np_json_open(json, nullptr, '{');
    np_json_write_string(json, "output", output);
    np_json_write_int(json, "sample", (int64_t)sample->index);
    np_json_write_int(json, "rows", (int64_t)preview->rows);
    np_json_write_int(json, "columns", (int64_t)preview->columns);
    np_json_write_int(json, "block_rows", (int64_t)preview->block_rows);
    np_json_write_int(json, "block_columns", (int64_t)preview->block_columns);
    for (size_t side = 0; side < NP_COUNT(keys); side++) {
        if (preview->rows > 0) {
            np_json_write_cells(json, keys[side], preview->rows * preview->columns,
                                preview->cells[side], sizeof **preview->cells);
        } else {
            write_boxes(json, keys[side], preview->boxes[side], preview->box_counts[side]);
        }
    }
    np_json_close(json, '}');
}

void np_json_write_previews(np_json *json, const np_evaluation *evaluation)
{
    np_json_open(json, "previews", '[');
    for (size_t i = 0; evaluation && i < evaluation->quality.output_count; i++) {
        const char *name = evaluation->quality.outputs[i].value->name;
        const np_output_evaluation *output = &evaluation->outputs[i];
        bool is_redacted =
            json->redaction >= NP_REDACT_VALUES || np_json_is_tensor_redacted(json, name);
        for (size_t k = 0; !is_redacted && k < output->worst_sample_count; k++) {
            if (output->worst_samples[k].preview) {
                write_preview(json, name, &output->worst_samples[k]);
            }
        }
    }
    np_json_close(json, ']');
}
