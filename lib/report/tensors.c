/* Formats the tensor listings of a dump and of a run. */
#include "dumps/container/dump.h"
#include "exec/session.h"
#include "report/report.h"

constexpr int MAX_LISTED_TENSORS = 20;

static nnpar_status list_dump(np_text *text, np_json *json, nnpar_dump *dump, size_t count)
{
    size_t width = 0;
    for (size_t i = 0; i < count; i++) {
        width = np_fit_column_width(width, dump->items[i].entry.name);
    }
    for (size_t i = 0; i < count; i++) {
        nnpar_tensor *tensor;
        NP_TRY(np_report_progress(text->ctx, "reading", i, count));
        NP_TRY(nnpar_dump_read(text->ctx, dump, i, &tensor));
        np_report_tensor(text, json, dump->items[i].entry.name, width, tensor);
        nnpar_tensor_free(tensor);
    }
    return np_report_progress(text->ctx, "reading", count, count);
}

static nnpar_status write_dump(np_text *text, nnpar_dump *dump)
{
    np_json json = np_json_begin(text, "info");
    np_json_write_string(&json, "dump", dump->path);
    np_json_open(&json, "tensors", '[');
    NP_TRY(list_dump(text, &json, dump, dump->count));
    np_json_close(&json, ']');
    np_json_write_warnings(&json, &dump->warnings);
    np_json_end(&json);
    return NNPAR_OK;
}

static nnpar_status append_dump(np_text *text, nnpar_dump *dump, unsigned flags)
{
    size_t shown =
        flags & NNPAR_REPORT_FULL ? dump->count : NP_MIN(dump->count, MAX_LISTED_TENSORS);
    np_text_append_name(text, dump->path ? dump->path : "The dump", 0);
    np_text_printf(text, " contains %zu tensor%s:\n", dump->count,
                   np_get_plural_suffix(dump->count));
    NP_TRY(list_dump(text, nullptr, dump, shown));
    if (shown < dump->count) {
        np_text_printf(text, "  and %zu more\n", dump->count - shown);
    }
    return NNPAR_OK;
}

nnpar_status nnpar_report_dump(nnpar_context *ctx, nnpar_dump *dump, unsigned flags, char **out)
{
    NP_BEGIN(ctx, out, dump);
    NP_TRY(np_check_report_flags(ctx, flags, 0, "a dump"));
    np_text text = {.ctx = ctx};
    nnpar_status status =
        flags & NNPAR_REPORT_JSON ? write_dump(&text, dump) : append_dump(&text, dump, flags);
    if (status != NNPAR_OK) {
        np_free(text.data);
        return status;
    }
    return np_text_finish(&text, out);
}

static void list_results(np_text *text, np_json *json, const nnpar_session *session)
{
    size_t width = 0;
    for (size_t i = 0; i < session->result_count; i++) {
        width = np_fit_column_width(width, session->results[i]->name);
    }
    for (size_t i = 0; i < session->result_count; i++) {
        np_report_tensor(text, json, session->results[i]->name, width,
                         session->values[session->results[i]->index]);
    }
}

static void write_run(np_text *text, const nnpar_session *session, const double *seconds,
                      size_t pass_count)
{
    np_json json = np_json_begin(text, "run");
    np_json_write_string(&json, "model", session->graph->model.path);
    np_json_open(&json, "seconds", '[');
    for (size_t i = 0; i < pass_count; i++) {
        np_json_write_double(&json, nullptr, seconds[i]);
    }
    np_json_close(&json, ']');
    np_json_open(&json, "outputs", '[');
    list_results(text, &json, session);
    np_json_close(&json, ']');
    np_json_write_warnings(&json, &session->warnings);
    np_json_write_reference_info(&json, session->options.tier);
    np_json_end(&json);
}

static void append_run(np_text *text, const nnpar_session *session, const double *seconds,
                       size_t pass_count)
{
    double best = pass_count > 0 ? seconds[0] : 0;
    for (size_t i = 1; i < pass_count; i++) {
        best = NP_MIN(best, seconds[i]);
    }
    np_text_printf(text, "Computed %zu output%s", session->result_count,
                   np_get_plural_suffix(session->result_count));
    if (pass_count > 0) {
        np_text_printf(text, " in %.1f ms", best * 1e3);
    }
    if (pass_count > 1) {
        np_text_printf(text, " (the best of %zu passes)", pass_count);
    }
    np_text_printf(text, ":\n");
    list_results(text, nullptr, session);
}

nnpar_status nnpar_report_run(nnpar_context *ctx, const nnpar_session *session,
                              const double *seconds, size_t pass_count, unsigned flags, char **out)
{
    NP_BEGIN(ctx, out, session && session->succeeded && (seconds || pass_count == 0));
    NP_TRY(np_check_report_flags(ctx, flags, 0, "a run"));
    np_text text = {.ctx = ctx};
    (flags & NNPAR_REPORT_JSON ? write_run : append_run)(&text, session, seconds, pass_count);
    return np_text_finish(&text, out);
}
