/* Implements Pack and Unpack. Along an axis, each group of codes is encoded as one base-`radix`
 * integer. These integers form a bit stream, least significant bit first. */
#include "core/loop_cancel.h"
#include "kernels/axis_loop.h"
#include "ops/operands.h"

#include <stdckdint.h>

typedef struct {
    int axis;
    int64_t radix;
    int64_t group_size;
    int64_t group_limit; /* radix to the power of group_size */
    int64_t group_bits;
    int64_t word_bits;
} pack_params;

static nnpar_status decode_radix(np_call *call, pack_params *params)
{
    bool has_bits = np_find_attribute(call, "bits") != nullptr;
    if (has_bits == (np_find_attribute(call, "radix") != nullptr) ||
        has_bits == (np_find_attribute(call, "group_size") != nullptr)) {
        return NP_MALFORMED(call,
                            "expected either attribute 'bits', or both 'radix' and 'group_size'; "
                            "'bits' is %s, 'radix' is %s and 'group_size' is %s",
                            has_bits ? "set" : "unset",
                            np_find_attribute(call, "radix") ? "set" : "unset",
                            np_find_attribute(call, "group_size") ? "set" : "unset");
    }
    int64_t bits = np_get_int_attribute(call, "bits", 1);
    if (bits < 1 || bits > 8) {
        return NP_MALFORMED(call, "'bits' is %lld; expected 1 to 8", (long long)bits);
    }
    params->radix = np_get_int_attribute(call, "radix", INT64_C(1) << bits);
    params->group_size = np_get_int_attribute(call, "group_size", 1);
    params->group_limit = 1;
    bool is_valid = params->radix >= 2 && params->radix <= 256 && params->group_size >= 1;
    for (int64_t i = 0; is_valid && i < params->group_size; i++) {
        is_valid = !ckd_mul(&params->group_limit, params->group_limit, params->radix);
    }
    if (!is_valid) {
        return NP_MALFORMED(call,
                            "'radix' is %lld and 'group_size' is %lld; expected a radix of 2 to "
                            "256, and a positive group_size with radix^group_size below 2^63",
                            (long long)params->radix, (long long)params->group_size);
    }
    params->group_bits = 64 - __builtin_clzll((uint64_t)params->group_limit - 1);
    return NNPAR_OK;
}

static nnpar_status decode_packing(np_call *call, nnpar_dtype word_dtype)
{
    pack_params *params = call->params;
    if (word_dtype != NNPAR_UINT8 && word_dtype != NNPAR_UINT32) {
        return NP_MALFORMED(call, "the packed dtype is %s; expected uint8 or uint32",
                            nnpar_dtype_name(word_dtype));
    }
    params->word_bits = 8 * (int64_t)nnpar_dtype_size(word_dtype);
    NP_TRY(np_read_axis_attribute(call, "axis", -1, &params->axis));
    return decode_radix(call, params);
}

static int64_t count_words(const pack_params *params, int64_t code_count)
{
    if (!np_dim_is_known(code_count)) {
        return np_dim_derive(code_count, 0);
    }
    int64_t group_count = (code_count + params->group_size - 1) / params->group_size;
    return (group_count * params->group_bits + params->word_bits - 1) / params->word_bits;
}

static nnpar_status infer_pack(np_call *call)
{
    const pack_params *params = call->params;
    if (call->in[0]->dtype != NNPAR_UINT8) {
        return NP_MALFORMED(call, "input 0 has dtype %s; expected uint8",
                            nnpar_dtype_name(call->in[0]->dtype));
    }
    NP_TRY(np_read_dtype_attribute(call, "output_type", NNPAR_UINT8, &call->out[0].dtype));
    NP_TRY(decode_packing(call, call->out[0].dtype));
    int64_t *length = &call->out[0].shape.dims[params->axis];
    *length = count_words(params, *length);
    return NNPAR_OK;
}

static nnpar_status infer_unpack(np_call *call)
{
    const pack_params *params = call->params;
    NP_TRY(decode_packing(call, call->in[0]->dtype));
    int64_t *length = &call->out[0].shape.dims[params->axis];
    int64_t word_count = *length;
    call->out[0].dtype = NNPAR_UINT8;
    NP_TRY(np_read_length_operand(call, 1, 0, length));
    if (np_dims_conflict(word_count, count_words(params, *length))) {
        return NP_MALFORMED(call,
                            "input 0 has %lld words on axis %d; expected %lld for a count of %lld",
                            (long long)word_count, params->axis,
                            (long long)count_words(params, *length), (long long)*length);
    }
    return NNPAR_OK;
}

/* A 1D slice of a tensor along the packing axis. */
typedef struct {
    const nnpar_tensor *tensor;
    int64_t first;
    int64_t step;
    int64_t length;
} strided_row;

static strided_row get_row(const nnpar_tensor *tensor, int axis, int64_t index)
{
    np_lines lines = np_get_axis_lines(&tensor->shape, axis, axis + 1);
    return (strided_row){tensor,
                         index / lines.inner * lines.length * lines.inner + index % lines.inner,
                         lines.inner, lines.length};
}

/* Returns 0 for an `index` past the end of the row. */
static int64_t load_element(const strided_row *row, int64_t index)
{
    return index < row->length
               ? np_tensor_get_int(row->tensor, (size_t)(row->first + index * row->step))
               : 0;
}

/* `row` belongs to output 0. An `index` past the end of the row is ignored. */
static void store_element(np_call *call, const strided_row *row, int64_t index, int64_t value)
{
    if (index < row->length) {
        np_tensor_set_int(call->y[0], (size_t)(row->first + index * row->step), value);
    }
}

static nnpar_status pack_row(np_call *call, const strided_row *codes, const strided_row *words)
{
    const pack_params *params = call->params;
    int64_t bit_index = 0;
    int64_t word = 0;
    for (int64_t first = 0; first < codes->length; first += params->group_size) {
        NP_TRY(np_poll_loop_cancel(call->ctx, first / params->group_size));
        int64_t group = 0;
        for (int64_t i = params->group_size; i-- > 0;) {
            int64_t code = load_element(codes, first + i);
            if (code >= params->radix) {
                return NP_MALFORMED(call, "input 0 contains the code %lld; expected less than %lld",
                                    (long long)code, (long long)params->radix);
            }
            group = group * params->radix + code;
        }
        for (int64_t bit = 0; bit < params->group_bits; bit++) {
            word |= (group >> bit & 1) << bit_index % params->word_bits;
            if (++bit_index % params->word_bits == 0) {
                store_element(call, words, bit_index / params->word_bits - 1, word);
                word = 0;
            }
        }
    }
    store_element(call, words, bit_index / params->word_bits, word);
    return NNPAR_OK;
}

static nnpar_status unpack_row(np_call *call, const strided_row *words, const strided_row *codes)
{
    const pack_params *params = call->params;
    int64_t bit_index = 0;
    int64_t word = 0;
    for (int64_t first = 0; first < codes->length; first += params->group_size) {
        NP_TRY(np_poll_loop_cancel(call->ctx, first / params->group_size));
        int64_t group = 0;
        for (int64_t bit = 0; bit < params->group_bits; bit++, word >>= 1) {
            if (bit_index++ % params->word_bits == 0) {
                word = load_element(words, bit_index / params->word_bits);
            }
            group |= (word & 1) << bit;
        }
        if (group >= params->group_limit) {
            return NP_MALFORMED(call,
                                "input 0 contains the group index %lld; expected less than %lld",
                                (long long)group, (long long)params->group_limit);
        }
        for (int64_t i = 0; i < params->group_size; i++, group /= params->radix) {
            store_element(call, codes, first + i, group % params->radix);
        }
    }
    return NNPAR_OK;
}

typedef nnpar_status row_converter(np_call *call, const strided_row *input,
                                   const strided_row *output);

static nnpar_status convert_rows(np_call *call, row_converter *convert_row)
{
    int axis = ((const pack_params *)call->params)->axis;
    const nnpar_tensor *y = call->y[0];
    int64_t row_count = y->count > 0 ? (int64_t)y->count / y->shape.dims[axis] : 0;
    for (int64_t i = 0; i < row_count; i++) {
        NP_TRY(np_poll_cancel(call->ctx));
        strided_row input = get_row(call->x[0], axis, i);
        strided_row output = get_row(y, axis, i);
        NP_TRY(convert_row(call, &input, &output));
    }
    return NNPAR_OK;
}

static nnpar_status run_pack(np_call *call)
{
    return convert_rows(call, pack_row);
}

static nnpar_status run_unpack(np_call *call)
{
    return convert_rows(call, unpack_row);
}

static const np_op ops[] = {
    {"Pack", 1, 1, NP_UNSIGNED, "axis:i bits:i group_size:i output_type:i radix:i", nullptr,
     infer_pack, run_pack, sizeof(pack_params), .flags = NP_NAMES_AXIS,
     .layout = {NP_PROPAGATE_AXIS, 1, -1}, .input_roles = {[NP_PACKED_INPUT] = 1 << 0},
     .range_rule = NP_RANGE_MIXING},
    {"Unpack", 2, 2, NP_UNSIGNED, "axis:i bits:i group_size:i radix:i", nullptr, infer_unpack,
     run_unpack, sizeof(pack_params), .flags = NP_ENCODES_WEIGHTS | NP_NAMES_AXIS,
     .layout = {NP_PROPAGATE_AXIS, 1, -1}, .shape_operands = {[1] = "count"},
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1), [NP_PACKED_INPUT] = 1 << 0},
     .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(pack, ops);
