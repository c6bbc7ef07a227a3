/* Validates and copies the caller's nnpar_task_options. */
#include "tasks/options.h"

#include "core/text.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    np_task_kind kind;
    bool is_mask;
} task_names[] = {{"values", NP_TASK_VALUES},          {"classification", NP_TASK_CLASSES},
                  {"segmentation", NP_TASK_CLASS_MAP}, {"mask", NP_TASK_CLASS_MAP, true},
                  {"detection", NP_TASK_BOXES},        {"embedding", NP_TASK_EMBEDDING}};

/* strtod() depends on the locale. */
static double parse_decimal(const char *text)
{
    const char *digit = text + (*text == '-');
    double value = 0;
    double divisor = 0;
    for (; (*digit >= '0' && *digit <= '9') || (*digit == '.' && divisor == 0); digit++) {
        value = *digit == '.' ? value : 10 * value + (*digit - '0');
        divisor = *digit == '.' ? 1 : 10 * divisor;
    }
    return *digit || !strpbrk(text, "0123456789")
               ? NAN
               : (*text == '-' ? -value : value) / fmax(divisor, 1);
}

nnpar_status np_parse_task(nnpar_context *ctx, const char *text, np_task_request *out)
{
    const char *equals_sign = strrchr(text, '=');
    const char *task = equals_sign ? equals_sign + 1 : text;
    size_t length = strcspn(task, ":");
    double threshold = task[length] ? parse_decimal(task + length + 1) : NAN;
    for (size_t i = 0; i < NP_COUNT(task_names); i++) {
        bool is_valid = !task[length] || (task_names[i].is_mask && isfinite(threshold)) ||
                        (task_names[i].kind == NP_TASK_BOXES && threshold > 0 && threshold <= 1);
        if (is_valid && equals_sign != text && strlen(task_names[i].name) == length &&
            strncmp(task, task_names[i].name, length) == 0) {
            *out = (np_task_request){text, equals_sign ? (size_t)(equals_sign - text) : 0,
                                     task_names[i].kind, task_names[i].is_mask, threshold};
            return NNPAR_OK;
        }
    }
    return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                   "invalid task '%s'; expected [OUTPUT=] and values, classification, "
                   "segmentation, mask[:THRESHOLD], embedding, or detection[:THRESHOLD] with a "
                   "threshold above 0 and up to 1",
                   text);
}

size_t np_find_output(const nnpar_graph *graph, const char *name, size_t length)
{
    for (size_t i = 0; i < graph->output_count; i++) {
        const char *output = graph->outputs[i].value->name;
        if (strlen(output) == length && strncmp(output, name, length) == 0) {
            return i;
        }
    }
    return NP_NONE;
}

static nnpar_status require_output(nnpar_context *ctx, const nnpar_graph *graph, const char *name,
                                   size_t length)
{
    constexpr size_t MAX_LISTED_OUTPUTS = 8;
    if (np_find_output(graph, name, length) != NP_NONE) {
        return NNPAR_OK;
    }
    np_text text = {.ctx = ctx};
    np_text_printf(&text, "the model has no output '%.*s'; expected one of ", (int)length, name);
    for (size_t i = 0; i < NP_MIN(graph->output_count, MAX_LISTED_OUTPUTS); i++) {
        np_text_printf(&text, "%s'%s'", i > 0 ? ", " : "", graph->outputs[i].value->name);
    }
    return np_text_fail(&text, NNPAR_INVALID_ARGUMENT);
}

static nnpar_status check_task_list(nnpar_context *ctx, const nnpar_graph *graph,
                                    const nnpar_task_options *options)
{
    for (size_t i = 0; i < options->task_count; i++) {
        np_task_request request;
        NP_REQUIRE(ctx, options->tasks && options->tasks[i]);
        NP_TRY(np_parse_task(ctx, options->tasks[i], &request));
        if (request.name_length == 0) {
            continue;
        }
        NP_TRY(require_output(ctx, graph, request.text, request.name_length));
        for (size_t k = 0; k < i; k++) {
            if (strncmp(options->tasks[k], request.text, request.name_length + 1) == 0) {
                return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                               "both '%s' and '%s' are given; expected 1 task for each output",
                               options->tasks[k], request.text);
            }
        }
    }
    return NNPAR_OK;
}

/* Replaces `*list`, an array of pointers to the caller's structs, by one of copies. */
static nnpar_status import_list(nnpar_context *ctx, np_arena *arena, void *list, size_t count,
                                size_t item_size)
{
    const void *const *items;
    void **copies;
    memcpy(&items, list, sizeof items);
    NP_REQUIRE(ctx, items || count == 0);
    NP_ARENA_NEW(ctx, arena, copies, count);
    for (size_t i = 0; i < count; i++) {
        NP_REQUIRE(ctx, items[i]);
        NP_ALLOCATED(ctx, copies[i], np_arena_alloc(ctx, arena, 1, item_size));
        NP_TRY(np_import_struct(ctx, copies[i], item_size, items[i]));
    }
    memcpy(list, &copies, sizeof copies);
    return NNPAR_OK;
}

#define IMPORT_LIST(ctx, arena, list, count) \
    import_list(ctx, arena, (void *)&(list), count, sizeof **(list))

static nnpar_status import_baseline(nnpar_context *ctx, np_arena *arena, nnpar_task_options *out)
{
    nnpar_baseline *baseline;
    NP_ARENA_NEW(ctx, arena, baseline, 1);
    NP_TRY(np_import_struct(ctx, baseline, sizeof *baseline, out->baseline));
    NP_TRY(IMPORT_LIST(ctx, arena, baseline->findings, baseline->finding_count));
    NP_TRY(IMPORT_LIST(ctx, arena, baseline->metrics, baseline->metric_count));
    for (size_t i = 0; i < baseline->finding_count; i++) {
        NP_REQUIRE(ctx, baseline->findings[i]->output && baseline->findings[i]->cause);
    }
    for (size_t i = 0; i < baseline->metric_count; i++) {
        NP_REQUIRE(ctx, baseline->metrics[i]->name);
    }
    out->baseline = baseline;
    return NNPAR_OK;
}

nnpar_status np_import_task_options(nnpar_context *ctx, np_arena *arena, const nnpar_graph *graph,
                                    const nnpar_task_options *options, nnpar_task_options *out)
{
    NP_TRY(np_import_struct(ctx, out, sizeof *out, options));
    if (!(out->min_agreement >= 0 && out->min_agreement <= 1)) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT, "min_agreement must be from 0 to 1, got %g",
                       out->min_agreement);
    }
    NP_TRY(check_task_list(ctx, graph, out));
    NP_TRY(IMPORT_LIST(ctx, arena, out->labels, out->label_count));
    for (size_t i = 0; i < out->label_count; i++) {
        const char *name = out->labels[i]->output;
        NP_REQUIRE(ctx, out->labels[i]->dump);
        NP_TRY(name ? require_output(ctx, graph, name, strlen(name)) : NNPAR_OK);
    }
    NP_TRY(IMPORT_LIST(ctx, arena, out->custom_metrics, out->custom_metric_count));
    for (size_t i = 0; i < out->custom_metric_count; i++) {
        const nnpar_custom_metric *metric = out->custom_metrics[i];
        NP_REQUIRE(ctx, metric->name && metric->update && metric->compute);
        NP_TRY(np_require_unmarked_name(ctx, "metric", metric->name));
    }
    return out->baseline ? import_baseline(ctx, arena, out) : NNPAR_OK;
}
