/* Builds lists of fault hypotheses, and runs an operator under one. */
#include "core/cancel.h"
#include "core/hash.h"
#include "faults/generators.h"
#include "kernels/data_movement.h"
#include "ops/axis_rules.h"

#include <stdarg.h>
#include <string.h>

static nnpar_status append_hypothesis(np_fault_hypothesis_list *list,
                                      np_fault_hypothesis hypothesis, size_t size)
{
    NP_ALLOCATED(list->ctx, hypothesis.detail,
                 np_arena_copy_string(list->ctx, list->arena, hypothesis.detail));
    if (size > 0) {
        NP_ALLOCATED(list->ctx, hypothesis.settings,
                     np_arena_copy(list->ctx, list->arena, hypothesis.settings, size));
    }
    NP_RESERVE(list->ctx, list->items, list->count + 1);
    list->items[list->count++] = hypothesis;
    return NNPAR_OK;
}

void np_add_hypothesis(np_fault_hypothesis_list *list, np_cause_kind kind, np_likelihood likelihood,
                       np_hypothesis_callback *run, const void *settings, size_t size,
                       const char *format, ...)
{
    char detail[512];
    va_list arguments;
    va_start(arguments, format);
    np_vformat(detail, sizeof detail, format, arguments);
    va_end(arguments);
    if (list->status == NNPAR_OK) {
        list->status = append_hypothesis(
            list, (np_fault_hypothesis){kind, detail, likelihood, run, settings}, size);
    }
}

static nnpar_status attach_fit_parameters(np_fault_hypothesis_list *list,
                                          const np_fit_parameters *fit_parameters,
                                          const double *initial_values)
{
    np_fit_parameters *stored = &list->items[list->count - 1].fit_parameters;
    size_t channels = NP_MAX(fit_parameters->channel_count, 1);
    *stored = *fit_parameters;
    NP_ARENA_NEW(list->ctx, list->arena, stored->values, stored->count * channels);
    for (size_t i = 0; initial_values && i < stored->count * channels; i++) {
        stored->values[i] = initial_values[i / channels];
    }
    return NNPAR_OK;
}

void np_add_fit_parameters(np_fault_hypothesis_list *list, const np_fit_parameters *fit_parameters,
                           const double *initial_values)
{
    if (list->status == NNPAR_OK) {
        list->status = attach_fit_parameters(list, fit_parameters, initial_values);
    }
}

void np_set_emit_callback(np_fault_hypothesis_list *list, np_emit_callback *emit)
{
    if (list->status == NNPAR_OK) {
        list->items[list->count - 1].emit = emit;
    }
}

uint64_t np_hash_fault_description(const char *detail, bool ignores_numbers)
{
    const char *end = strstr(detail, " where the model");
    end = end ? end : strstr(detail, " instead of the model");
    uint64_t hash = np_hash_bytes(NP_HASH_SEED, &ignores_numbers, sizeof ignores_numbers);
    for (const char *character = detail; *character && character != end; character++) {
        bool is_ignored = ignores_numbers && strchr("-0123456789", *character);
        hash = np_hash_bytes(hash, character, is_ignored ? 0 : 1);
    }
    return hash;
}

bool np_op_has_type(const np_op *op, const char *op_types)
{
    if (np_find_word(op_types, op->type) < 0) {
        return false;
    }
    const np_op *standard = np_find_op("", op->type);
    return !standard || op->run == standard->run;
}

static nnpar_node make_unary_node(const char *op_type)
{
    static const nnpar_value unnamed_value = {""};
    static const nnpar_value *const operands[] = {&unnamed_value};
    const nnpar_value **values = (const nnpar_value **)operands;
    return (nnpar_node){"",
                        op_type,
                        "",
                        NP_MAX_OPSET,
                        .inputs = values,
                        .input_count = 1,
                        .read_count = 1,
                        .outputs = values,
                        .output_count = 1};
}

nnpar_status np_patched_call_run(np_patched_call *patched)
{
    np_call *call = &patched->call;
    for (size_t i = 0; i < call->node->output_count; i++) {
        call->out[i] = (np_value_info){.dtype = call->in[0]->dtype, .shape = call->in[0]->shape};
    }
    NP_TRY(call->op->infer ? call->op->infer(call) : NNPAR_OK);
    return np_call_run(call);
}

nnpar_status np_patched_call_run_to_temporary(np_patched_call *patched, nnpar_tensor **out)
{
    np_call *call = &patched->call;
    NP_TRY(np_patched_call_run(patched));
    *out = call->y[0];
    nnpar_status status = np_tensor_list_add(call->ctx, &patched->temporaries, *out);
    for (size_t i = 0; i < call->node->output_count; i++) {
        np_tensor_replace(&call->y[i], nullptr);
    }
    return status;
}

nnpar_status np_run_with_params(np_patched_call *patched)
{
    memcpy(patched->call.params, patched->hypothesis->settings, patched->call.op->params_size);
    return np_patched_call_run(patched);
}

nnpar_status np_patched_call_allocate_tensor(np_patched_call *patched, nnpar_dtype dtype,
                                             const np_shape *shape, nnpar_tensor **out)
{
    NP_TRY(np_call_new_tensor(&patched->call, dtype, shape, out));
    nnpar_status status = np_tensor_list_add(patched->call.ctx, &patched->temporaries, *out);
    nnpar_tensor_free(*out);
    return status;
}

nnpar_status np_patched_call_allocate_zeros(np_patched_call *patched, nnpar_dtype dtype,
                                            const np_shape *shape, nnpar_tensor **out)
{
    NP_TRY(np_patched_call_allocate_tensor(patched, dtype, shape, out));
    memset((*out)->data, 0, np_tensor_get_byte_size(*out));
    return NNPAR_OK;
}

nnpar_status np_patched_call_set_input(np_patched_call *patched, size_t index,
                                       const nnpar_tensor *tensor)
{
    np_value_info *info = nullptr;
    if (tensor) {
        NP_CALL_NEW(&patched->call, info, 1);
        *info = np_make_value_info(tensor);
    }
    patched->call.in[index] = info;
    patched->call.x[index] = tensor;
    return NNPAR_OK;
}

nnpar_status np_patched_call_apply_op(np_patched_call *patched, const char *op_type,
                                      const nnpar_attribute *attributes, size_t attribute_count,
                                      const nnpar_tensor *x, nnpar_tensor **out)
{
    const np_op *op = np_find_op("", op_type);
    nnpar_node node = make_unary_node(op_type);
    node.attributes = (nnpar_attribute *)attributes;
    node.attribute_count = attribute_count;
    np_value_info info = np_make_value_info(x);
    np_call call;
    NP_TRY(np_call_begin_nested(patched->call.executor, &node,
                                op ? op : np_find_op("com.microsoft", op_type), &call));
    call.in[0] = &info;
    NP_TRY(np_call_prepare(&call));
    NP_TRY(np_call_run(&call));
    *out = call.y[0];
    nnpar_status status = np_tensor_list_add(call.ctx, &patched->temporaries, *out);
    nnpar_tensor_free(*out);
    return status;
}

nnpar_status np_run_reordered(np_patched_call *patched)
{
    const np_reordering *settings = patched->hypothesis->settings;
    const nnpar_tensor *x = patched->call.x[settings->input];
    np_shape source_shape =
        settings->reinterprets ? np_shape_permute(&x->shape, settings->order.axes) : x->shape;
    np_permutation order =
        settings->reinterprets ? np_invert_permutation(&settings->order) : settings->order;
    nnpar_tensor *reordered;
    NP_TRY(np_patched_call_allocate_tensor(patched, x->nominal, &x->shape, &reordered));
    np_transpose_tensor(patched->call.ctx, x, &source_shape, order.axes, reordered);
    NP_TRY(np_patched_call_set_input(patched, settings->input, reordered));
    return np_patched_call_run(patched);
}

np_list_text np_format_integers(const int64_t *values, size_t count)
{
    np_list_text label = {"["};
    size_t length = 1;
    for (size_t i = 0; i < count && length + 32 < sizeof label.text; i++) {
        length += np_format(label.text + length, sizeof label.text - length, "%s%lld",
                            i > 0 ? ", " : "", (long long)values[i]);
    }
    label.text[length] = ']';
    return label;
}

np_list_text np_format_axes(const int *axes, int count)
{
    int64_t values[NNPAR_MAX_RANK];
    for (int i = 0; i < count; i++) {
        values[i] = axes[i];
    }
    return np_format_integers(values, (size_t)count);
}

static nnpar_status run_inner_hypothesis(np_call *inner, const void *hypothesis)
{
    return np_run_under_hypothesis(inner, hypothesis);
}

nnpar_status np_run_under_hypothesis(np_call *call, const np_fault_hypothesis *hypothesis)
{
    if (np_is_layout_adapter(call->op)) {
        return np_run_layout_adapter(call, run_inner_hypothesis, hypothesis);
    }
    np_patched_call patched = {*call, hypothesis};
    np_begin_kernel(call->ctx);
    nnpar_status status = np_end_kernel(call->ctx, hypothesis->run(&patched));
    np_tensor_list_clear(&patched.temporaries);
    for (size_t i = 0; i < call->node->output_count && status != NNPAR_OK; i++) {
        np_tensor_replace(&call->y[i], nullptr);
    }
    return status;
}

nnpar_status np_apply_hypothesis_to_tensor(np_executor *executor,
                                           const np_fault_hypothesis *hypothesis,
                                           const nnpar_tensor *x, nnpar_tensor **out)
{
    nnpar_node node = make_unary_node("Identity");
    np_value_info info = np_make_value_info(x);
    np_call call;
    NP_TRY(np_call_begin(executor, &node, np_find_op("", "Identity"), &call));
    call.in[0] = &info;
    NP_TRY(np_call_prepare(&call));
    NP_TRY(np_run_under_hypothesis(&call, hypothesis));
    *out = call.y[0];
    return NNPAR_OK;
}
