/* Records transforms of graph inputs and outputs in the metadata, and applies them. */
#include "transform/edit/io_transform.h"

#include "core/cleanup.h"
#include "faults/input_transform_record.h"
#include "kernels/data_movement.h"
#include "transform/edit/tensor_mapping.h"

#include <string.h>

static const char kept_axes_keyword[] = "kept_axes";
static const char dropped_axes_keyword[] = "dropped_axes";

void np_record_io_transform(np_rewriter *rw, const char *input, const char *cause,
                            const double *parameters, size_t count)
{
    const char *record = cause;
    for (size_t i = 0; i < count; i++) {
        record = np_rewriter_format(rw, "%s %.17g", record, parameters[i]);
    }
    const char *previous_records = np_find_io_records(rw->source, input);
    np_set_metadata(rw, np_rewriter_format(rw, "%s%s", NP_IO_KEY_PREFIX, input),
                    np_rewriter_format(rw, "%s%s%s", record, previous_records[0] ? "; " : "",
                                       previous_records));
}

void np_record_input_layout(np_rewriter *rw, const nnpar_value *value, const np_permutation *order)
{
    double parameters[NNPAR_MAX_RANK];
    for (int axis = 0; axis < order->rank; axis++) {
        parameters[axis] = order->axes[axis];
    }
    if (np_find_input_fix(rw->source, value)) {
        np_record_io_transform(rw, value->name, NP_TRANSPOSED_RECORD, parameters,
                               (size_t)order->rank);
    }
}

void np_record_output_axes(np_rewriter *rw, const char *output, bool has_axes, uint32_t axes)
{
    double parameters[NNPAR_MAX_RANK];
    size_t count = 0;
    for (int axis = 0; axis < NNPAR_MAX_RANK; axis++) {
        if (np_has_axis(axes, axis)) {
            parameters[count++] = axis;
        }
    }
    np_record_io_transform(rw, output, has_axes ? kept_axes_keyword : dropped_axes_keyword,
                           parameters, count);
}

np_shape np_unsqueeze_shape(const np_shape *shape, uint32_t axes)
{
    np_shape result = {0};
    for (int from = 0; result.rank < NNPAR_MAX_RANK; result.rank++) {
        bool is_new = np_has_axis(axes, result.rank);
        if (!is_new && from >= shape->rank) {
            break;
        }
        result.dims[result.rank] = is_new ? 1 : shape->dims[from++];
    }
    return result;
}

static nnpar_status apply_record(nnpar_context *ctx, const char *records, const nnpar_tensor *x,
                                 nnpar_tensor **out)
{
    np_io_record record;
    NP_TRY(np_parse_io_record(ctx, records, &record));
    if (strcmp(record.keyword, kept_axes_keyword) != 0 &&
        strcmp(record.keyword, dropped_axes_keyword) != 0) {
        return np_apply_input_record(ctx, &record, x, out);
    }
    uint32_t axes = 0;
    for (size_t i = 0; i < record.count; i++) {
        axes |= 1U << (int)record.parameters[i];
    }
    np_shape shape = np_unsqueeze_shape(&x->shape, axes);
    if (strcmp(record.keyword, dropped_axes_keyword) == 0) {
        NP_TRY(np_squeeze_shape_axes(ctx, &x->shape, axes, &shape));
    }
    return np_tensor_view(ctx, nullptr, x, &shape, out);
}

nnpar_status np_apply_io_transforms(nnpar_context *ctx, const nnpar_graph *graph,
                                    const nnpar_value *value, const nnpar_graph *ancestor,
                                    const nnpar_tensor *tensor, nnpar_tensor **out)
{
    if (graph == ancestor) {
        *out = nnpar_tensor_retain(tensor);
        return NNPAR_OK;
    }
    NP_AUTO(tensor) *source_tensor = nullptr;
    NP_TRY(np_apply_io_transforms(ctx, graph->source, value->source, ancestor, tensor,
                                  &source_tensor));
    const char *record = np_find_io_records(graph, value->name);
    bool is_new = strlen(record) > strlen(np_find_io_records(graph->source, value->name));
    return is_new ? apply_record(ctx, record, source_tensor, out)
                  : np_permute_tensor(ctx, source_tensor,
                                      value->order ? value->order : &(np_permutation){0}, out);
}
