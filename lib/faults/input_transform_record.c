/* Parses the input transform records in model metadata and applies them to a feed. */
#include "faults/input_transform_record.h"
#include "core/cleanup.h"

#include "kernels/data_movement.h"
#include "kernels/metrics.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static constexpr size_t max_record_count = 64;
/* The relative error allowed after a transform and its inverse, which may be fitted. */
static constexpr double max_round_trip_error = 1e-2;
/* The length of each dynamic axis of the test input; 3, because it may be the color axis. */
static constexpr int64_t default_axis_length = 3;

const char *np_find_io_records(const nnpar_graph *graph, const char *name)
{
    size_t length = strlen(NP_IO_KEY_PREFIX);
    for (size_t i = 0; i < graph->model.metadata_count; i++) {
        const np_metadata_entry *entry = &graph->model.metadata[i];
        if (strncmp(entry->key, NP_IO_KEY_PREFIX, length) == 0 &&
            strcmp(entry->key + length, name) == 0) {
            return entry->value;
        }
    }
    return "";
}

const char *np_skip_io_record(const char *records)
{
    records += strcspn(records, ";");
    return records + strspn(records, "; ");
}

nnpar_status np_parse_io_record(nnpar_context *ctx, const char *records, np_io_record *out)
{
    size_t length = strcspn(records, " ;");
    *out = (np_io_record){};
    np_format(out->keyword, sizeof out->keyword, "%.*s", (int)NP_MIN(length, sizeof out->keyword),
              records);
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale) {
        return np_get_allocation_status(ctx);
    }
    locale_t previous = uselocale(c_locale);
    const char *text = records + length;
    for (char *end; *text == ' ' && out->count < NP_COUNT(out->parameters); text = end) {
        out->parameters[out->count++] = strtod(text, &end);
    }
    uselocale(previous);
    freelocale(c_locale);
    return *text == ';' || *text == '\0' ? NNPAR_OK
                                         : NP_FAIL(ctx, NNPAR_MALFORMED,
                                                   "expected only numbers after '%s' in the input "
                                                   "transform record, at most %zu, got '%.40s'",
                                                   out->keyword, NP_COUNT(out->parameters), text);
}

static bool is_transposition(const np_io_record *record)
{
    return strcmp(record->keyword, NP_TRANSPOSED_RECORD) == 0;
}

static nnpar_status transpose_input(nnpar_context *ctx, const np_io_record *record, bool inverts,
                                    const nnpar_tensor *x, nnpar_tensor **out)
{
    double parameters[NP_MAX_INPUT_TRANSFORM_PARAMETERS + 1] = {};
    np_input_transform transform;
    memcpy(parameters + 1, record->parameters, sizeof record->parameters);
    NP_TRY(np_decode_input_transform(ctx, np_get_cause_name(NP_CAUSE_INPUT_LAYOUT), parameters,
                                     record->count + 1, &x->shape, &transform));
    np_permutation order = transform.reordering.order;
    order = inverts ? np_invert_permutation(&order) : order;
    NP_TRY(np_create_transposed_tensor(ctx, nullptr, x, order.axes, out));
    (*out)->nominal = x->nominal;
    return NNPAR_OK;
}

nnpar_status np_apply_input_record(nnpar_context *ctx, const np_io_record *record,
                                   const nnpar_tensor *x, nnpar_tensor **out)
{
    if (is_transposition(record)) {
        return transpose_input(ctx, record, false, x, out);
    }
    np_input_transform transform;
    NP_TRY(np_decode_input_transform(ctx, record->keyword, record->parameters, record->count,
                                     &x->shape, &transform));
    return np_apply_input_transform(ctx, &transform, x, out);
}

const char *np_find_input_fix(const nnpar_graph *graph, const nnpar_value *value)
{
    const char *records = value->role == NP_INPUT ? np_find_io_records(graph, value->name) : "";
    return strstr(records, "input.") ? records : nullptr;
}

bool np_has_input_fix(const nnpar_graph *graph)
{
    for (size_t i = 0; i < graph->input_count; i++) {
        if (np_find_input_fix(graph, graph->inputs[i])) {
            return true;
        }
    }
    return false;
}

/* Transforms `*x`, which has the layout of the newest record. Each transform is applied in the
 * layout that was current when it was recorded. The newest `skip_count` records are left out,
 * except for layout changes. */
static nnpar_status apply_records(nnpar_context *ctx, const char *records, size_t depth,
                                  size_t skip_count, nnpar_tensor **x)
{
    if (!records[0]) {
        return NNPAR_OK;
    }
    if (depth == max_record_count) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "expected at most %zu records in the input transform, got the additional "
                       "record '%.40s'",
                       max_record_count, records);
    }
    np_io_record record;
    nnpar_tensor *next;
    NP_TRY(np_parse_io_record(ctx, records, &record));
    if (is_transposition(&record)) {
        NP_TRY(transpose_input(ctx, &record, true, *x, &next));
        np_tensor_replace(x, next);
    }
    NP_TRY(apply_records(ctx, np_skip_io_record(records), depth + 1, skip_count, x));
    if (depth < skip_count && !is_transposition(&record)) {
        return NNPAR_OK;
    }
    NP_TRY(np_apply_input_record(ctx, &record, *x, &next));
    np_tensor_replace(x, next);
    return NNPAR_OK;
}

static nnpar_status fill_feed(nnpar_context *ctx, const nnpar_feed *from, nnpar_feed *to)
{
    const nnpar_graph *graph = from->graph;
    for (size_t i = 0; i < graph->value_count; i++) {
        to->tensors[i] = nnpar_tensor_retain(from->tensors[i]);
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        const nnpar_value *input = graph->inputs[i];
        const char *records = np_find_input_fix(graph, input);
        nnpar_tensor **x = &to->tensors[input->index];
        to->input_shapes[i] = from->input_shapes[i];
        nnpar_status status = records && *x ? apply_records(ctx, records, 0, 0, x) : NNPAR_OK;
        if (status != NNPAR_OK) {
            np_prefix_message(ctx, "the metadata '%s%s'", NP_IO_KEY_PREFIX, input->name);
            return np_prefix_path(ctx, graph->model.path, status);
        }
    }
    return np_warnings_copy(ctx, &to->warnings, &from->warnings);
}

nnpar_status np_transform_feed(nnpar_context *ctx, const nnpar_feed *feed, nnpar_feed **out)
{
    *out = nullptr;
    NP_AUTO(feed) *copy = nullptr;
    NP_TRY(nnpar_feed_new(ctx, feed->graph, &copy));
    NP_TRY(fill_feed(ctx, feed, copy));
    *out = NP_STEAL(copy);
    return NNPAR_OK;
}

static nnpar_status create_test_input(nnpar_context *ctx, const nnpar_value *input,
                                      nnpar_tensor **out)
{
    np_shape shape = input->declared->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] =
            np_dim_is_known(shape.dims[axis]) ? shape.dims[axis] : default_axis_length;
    }
    NP_TRY(np_tensor_new(ctx, nullptr, NNPAR_FLOAT32, &shape, out));
    for (size_t i = 0; i < (*out)->count; i++) {
        np_tensor_set_double(*out, i, fabs(sin((double)i * (double)i)));
    }
    return NNPAR_OK;
}

static nnpar_status measure_error(nnpar_context *ctx, const nnpar_tensor *expected,
                                  const nnpar_tensor *actual, double *error)
{
    np_difference difference = {};
    nnpar_status status = np_measure_difference(ctx, expected, actual, &difference);
    *error = np_get_relative_error(&difference.total);
    np_difference_clear(&difference);
    return status;
}

static nnpar_status detect_inverse(nnpar_context *ctx, const nnpar_value *input,
                                   const char *records, const np_io_record *fix, bool *is_inverse)
{
    NP_AUTO(tensor) *x = nullptr;
    NP_AUTO(tensor) *after = nullptr;
    NP_TRY(create_test_input(ctx, input, &x));
    NP_AUTO(tensor) *before = nnpar_tensor_retain(x);
    NP_TRY(apply_records(ctx, records, 0, 0, &before));
    NP_TRY(np_apply_input_record(ctx, fix, before, &after));
    size_t skip_count = 0;
    for (const char *rest = records; *rest && !*is_inverse; rest = np_skip_io_record(rest)) {
        NP_AUTO(tensor) *earlier = nnpar_tensor_retain(x);
        double error_before;
        double error_after;
        NP_TRY(apply_records(ctx, records, 0, ++skip_count, &earlier));
        NP_TRY(measure_error(ctx, earlier, before, &error_before));
        NP_TRY(measure_error(ctx, earlier, after, &error_after));
        *is_inverse = error_after < fmin(max_round_trip_error, error_before / 10);
    }
    return NNPAR_OK;
}

nnpar_status np_detect_undone_fix(nnpar_context *ctx, const nnpar_graph *graph,
                                  const nnpar_value *value, const char *cause,
                                  const double *parameters, size_t count, bool *is_undoing)
{
    const char *records = np_find_input_fix(graph, value);
    np_io_record fix = {.count = count};
    *is_undoing = false;
    if (!records || count == 0 || count > NP_COUNT(fix.parameters) ||
        value->declared->shape.rank == NP_UNKNOWN_RANK) {
        return NNPAR_OK;
    }
    np_format(fix.keyword, sizeof fix.keyword, "%s", cause);
    memcpy(fix.parameters, parameters, count * sizeof *parameters);
    nnpar_status status = detect_inverse(ctx, value, records, &fix, is_undoing);
    return np_is_local_failure(status) ? NNPAR_OK : status; /* applying the fix reports that */
}
