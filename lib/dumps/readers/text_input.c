#include "dumps/readers/text_input.h"

#include "core/cleanup.h"
#include "dumps/readers/data_file.h"
#include "dumps/readers/member_cache.h"
#include "dumps/readers/text_tensor.h"
#include "numerics/thresholds.h"

/* A few numbers were typed by hand, and integers are usually pixels. */
static nnpar_status warn_about_rounding(nnpar_context *ctx, nnpar_feed *feed,
                                        const nnpar_value *input, const np_text_shape *text,
                                        const nnpar_tensor *values)
{
    constexpr size_t MIN_COUNT = 16;
    double error = np_estimate_text_error(&text->rounding, values);
    return values->count >= MIN_COUNT && !text->has_only_integers && error > NP_FLOAT32_TOLERANCE &&
                   error < 1
               ? np_warn(ctx, &feed->warnings,
                         "the text for the input '%s' has few digits, whose rounding may hide a "
                         "small fault; save it with 9 digits",
                         input->name)
               : NNPAR_OK;
}

static nnpar_status record_rounding(nnpar_context *ctx, nnpar_feed *feed, const nnpar_value *input,
                                    np_text_rounding rounding)
{
    if (!feed->text_roundings) {
        NP_NEW(ctx, feed->text_roundings, feed->graph->value_count);
    }
    if (np_dtype_is(feed->tensors[input->index]->dtype, NP_FLOATING)) {
        feed->text_roundings[input->index] = rounding;
    }
    return NNPAR_OK;
}

/* Sets `*out` to the samples, stacked on an additional first axis. */
static nnpar_status load_samples(nnpar_context *ctx, nnpar_feed *feed, const nnpar_value *input,
                                 const char *path, np_text_rounding *rounding, nnpar_tensor **out)
{
    const np_shape *declared = np_feed_get_input_shape(feed, input);
    int dynamic_axis_count = 0;
    for (int axis = 0; axis < declared->rank; axis++) {
        dynamic_axis_count += !np_dim_is_known(declared->dims[axis]);
    }
    np_text_expectation expected = {*declared, !np_dtype_is(input->declared->dtype, NP_FLOATING)};
    np_text_shape text;
    NP_AUTO(tensor) *flat = nullptr;
    NP_TRY(np_load_text_tensor(ctx, path, &expected,
                               input->declared->dtype == NNPAR_FLOAT32 ? NNPAR_FLOAT32
                                                                       : NNPAR_DTYPE_UNDEFINED,
                               &text, &flat));
    if (declared->rank == NP_UNKNOWN_RANK || dynamic_axis_count > 1) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "%zu numbers do not determine the dimensions of the input '%s' (%s): text "
                       "requires a known rank and at most 1 dynamic axis; choose its shape",
                       text.count, input->name, NP_SHAPE_TEXT(declared));
    }
    np_shape shape = *declared;
    size_t sample_count = np_fit_text_shape(&text, &shape);
    if (sample_count == 0) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "%zu numbers in %zu rows do not match the input '%s' (%s); expected its "
                       "elements in row-major order, or one sample in each row",
                       text.count, text.row_count, input->name, NP_SHAPE_TEXT(declared));
    }
    NP_TRY(warn_about_rounding(ctx, feed, input, &text, flat));
    NP_TRY(np_rank_check(ctx, (size_t)shape.rank + 1));
    flat->shape = (np_shape){shape.rank + 1, {(int64_t)sample_count}};
    memcpy(flat->shape.dims + 1, shape.dims, (size_t)shape.rank * sizeof *shape.dims);
    *rounding = text.rounding;
    *out = NP_STEAL(flat);
    return NNPAR_OK;
}

/* The context keeps the samples, so that the file is not parsed again for each. */
static nnpar_status get_samples(np_stream *stream, nnpar_feed *feed, const nnpar_value *input,
                                const char *path, size_t index, np_text_rounding *rounding,
                                nnpar_tensor **out)
{
    np_cached_member *member;
    NP_TRY(np_get_cached_member(stream, &member));
    nnpar_tensor **cached = np_get_cached_tensor(member, false);
    if (!*cached || index == 0) {
        np_tensor_replace(cached, nullptr);
        NP_TRY(
            load_samples(stream->ctx, feed, input, path, np_get_cached_rounding(member), cached));
    }
    *rounding = *np_get_cached_rounding(member);
    *out = nnpar_tensor_retain(*cached);
    np_get_cached_tensor(member, (*out)->shape.dims[0] == 1);
    return NNPAR_OK;
}

nnpar_status np_feed_text_input(nnpar_context *ctx, nnpar_feed *feed, const nnpar_value *input,
                                const char *path, size_t index, size_t *count)
{
    if (input->role != NP_INPUT) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "text requires a graph input, but '%s' is not one; save the data as .npy",
                       input->name);
    }
    np_dump_file file = {};
    NP_TRY(np_open_data_file(ctx, path, &file.file));
    np_stream stream; /* the offset keys the cache entry by input */
    np_stream_open(ctx, &file, &(np_extent){input->index, .size = file.file.size}, &stream);
    NP_AUTO(tensor) *samples = nullptr;
    np_text_rounding rounding = {};
    nnpar_status status = get_samples(&stream, feed, input, path, index, &rounding, &samples);
    np_file_close(&file.file);
    NP_TRY(status);
    size_t sample_count = (size_t)samples->shape.dims[0];
    if (sample_count > 1 && (!count || index >= sample_count)) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "file has %zu samples for the input '%s', one in each row; expected %zu",
                       sample_count, input->name, index + 1);
    }
    if (count) {
        *count = sample_count;
    }
    NP_AUTO(tensor) *tensor = nullptr;
    size_t offset =
        sample_count > 1 ? index * (np_tensor_get_byte_size(samples) / sample_count) : 0;
    NP_TRY(nnpar_tensor_new(ctx, samples->dtype, (size_t)samples->shape.rank - 1,
                            samples->shape.dims + 1, (const char *)samples->data + offset,
                            &tensor));
    NP_TRY(nnpar_feed_set(ctx, feed, input->name, tensor));
    return record_rounding(ctx, feed, input, rounding);
}
