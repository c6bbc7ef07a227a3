/* Finds the host's faults that only several samples show: the outputs of another sample, and
 * outputs that don't depend on the input. */
#include "jobs/samples/comparison_set.h"

#include "core/cleanup.h"
#include "faults/host/image.h"

#include <math.h>
#include <string.h>

/* The samples that are tried as the source of one dump, nearest first. */
static constexpr size_t MAX_TRIED_SOURCES = 12;
/* Similar frames could otherwise pass by chance. */
static constexpr double min_gain = 2;

typedef struct {
    np_comparison_set *comparison_set;
    const np_sample_result *samples;
    size_t count;
    nnpar_comparison *result;
    double replayed_error;
    size_t replay_count;
} sample_search;

static double get_largest_error(const nnpar_comparison *comparison)
{
    double error = 0;
    for (size_t i = 0; i < comparison->layer_count; i++) {
        const nnpar_metrics *accumulated = comparison->layers[i].layer.accumulated;
        if (accumulated && comparison->layers[i].layer.value->is_output) {
            error = fmax(error,
                         accumulated->nonfinite_mismatches > 0 ? INFINITY : accumulated->relative);
        }
    }
    return error;
}

/* Tests whether the dump of `sample` is what the model computes from `feed`. */
static nnpar_status test_feed(sample_search *search, const np_sample_result *sample,
                              const nnpar_feed *feed, bool *matches)
{
    nnpar_comparison *replayed = nullptr;
    nnpar_status status = np_comparison_set_compare(search->comparison_set, feed, sample->dump, 0,
                                                    nullptr, &replayed);
    search->replay_count++;
    *matches = status == NNPAR_OK && replayed->finding_count == 0 &&
               np_count_outputs(replayed, NP_OUTPUT_PASSES) > 0 &&
               (np_is_target_verified(replayed) || replayed->is_uninformative) &&
               min_gain * get_largest_error(replayed) < get_largest_error(sample->comparison);
    if (*matches) {
        search->replayed_error = fmax(search->replayed_error, get_largest_error(replayed));
    }
    np_comparison_set_remove(search->comparison_set, replayed);
    return status == NNPAR_NOTHING_COMPARED ? NNPAR_OK : status;
}

/* Sets `*offset` to the index of the matching sample minus `index`, or to 0. Its old value is tried
 * first. */
static nnpar_status find_source_sample(sample_search *search, size_t index, ptrdiff_t *offset)
{
    ptrdiff_t expected = *offset;
    for (size_t attempt = 0, tried_count = 0;
         attempt <= 2 * search->count && tried_count < MAX_TRIED_SOURCES; attempt++) {
        ptrdiff_t distance = (ptrdiff_t)(attempt + 1) / 2;
        *offset = attempt == 0 ? expected : attempt % 2 == 1 ? -distance : distance;
        size_t source = index + (size_t)*offset;
        if (source < search->count && source != index && (attempt == 0 || *offset != expected)) {
            bool matches;
            tried_count++;
            NP_TRY(
                test_feed(search, &search->samples[index], search->samples[source].feed, &matches));
            if (matches) {
                return NNPAR_OK;
            }
        }
    }
    *offset = 0;
    return NNPAR_OK;
}

static const nnpar_value *find_data_input(const nnpar_feed *feed)
{
    const nnpar_value *largest = nullptr;
    for (size_t i = 0; i < feed->graph->input_count; i++) {
        const nnpar_value *input = feed->graph->inputs[i];
        const nnpar_tensor *tensor = feed->tensors[input->index];
        if (tensor && (!largest || tensor->count > feed->tensors[largest->index]->count)) {
            largest = input;
        }
    }
    return largest;
}

/* Replaces all findings, since the cause explains whole dumps. */
static nnpar_status record_cause(const sample_search *search, np_cause_kind kind,
                                 const char *detail)
{
    nnpar_comparison *result = search->result;
    const nnpar_finding *first = np_get_first_finding(result);
    const nnpar_layer *output = np_find_worst_output(result);
    if (!detail) {
        return np_get_allocation_status(search->comparison_set->ctx);
    }
    double error = 0;
    for (size_t i = 0; i < search->count; i++) {
        error = fmax(error, get_largest_error(search->samples[i].comparison));
    }
    result->findings[0] = (np_finding_record){
        {sizeof(nnpar_finding), nullptr, find_data_input(search->samples[0].feed),
         output && output->state == NNPAR_LAYER_DIVERGES ? output : first->layer,
         .cause = np_get_cause_name(kind), .proven = true, .detail = detail, .error = error,
         .replayed_error = search->replayed_error, .replay_count = search->replay_count,
         .output_error = error}};
    result->finding_count = 1;
    return NNPAR_OK;
}

typedef struct {
    size_t matched_count;
    size_t unmatched_count;
    size_t example_index;
    ptrdiff_t offset; /* of the example */
    bool is_uniform;  /* all matched samples have that offset */
} source_summary;

static const char *describe_sources(const sample_search *search, const source_summary *summary)
{
    np_comparison_set *set = search->comparison_set;
    const np_sample_record *names = search->result->samples;
    ptrdiff_t offset = summary->offset;
    const char *source =
        !summary->is_uniform ? "another sample"
        : offset == -1       ? "the previous sample"
        : offset == 1
            ? "the next sample"
            : np_arena_format(set->ctx, &set->arena, "the sample %td positions %s",
                              offset < 0 ? -offset : offset, offset < 0 ? "earlier" : "later");
    return source
               ? np_arena_format(set->ctx, &set->arena,
                                 "for %zu of %zu samples, the target gives the outputs of %s: the "
                                 "dump of %s matches the input of %s",
                                 summary->matched_count, search->count, source,
                                 names[summary->example_index].name,
                                 names[summary->example_index + (size_t)offset].name)
               : nullptr;
}

/* Starts in the middle, because a delay leaves the first samples without a source. */
static nnpar_status search_other_samples(sample_search *search)
{
    source_summary summary = {.offset = -1, .is_uniform = true};
    for (size_t step = 0; step < search->count; step++) {
        size_t index = (search->count / 2 + step) % search->count;
        ptrdiff_t offset = summary.offset;
        if (search->samples[index].comparison->finding_count == 0) {
            continue;
        }
        bool has_source = index + (size_t)offset < search->count;
        NP_TRY(find_source_sample(search, index, &offset));
        if (offset == 0 && (has_source || !summary.is_uniform)) {
            return NNPAR_OK;
        }
        if (offset != 0 && summary.matched_count++ == 0) {
            summary.offset = offset;
            summary.example_index = index;
        }
        summary.unmatched_count += offset == 0;
        summary.is_uniform &= offset == 0 || offset == summary.offset;
    }
    return summary.matched_count > 0 && (summary.is_uniform || summary.unmatched_count == 0)
               ? record_cause(search, NP_CAUSE_INPUT_OTHER_SAMPLE,
                              describe_sources(search, &summary))
               : NNPAR_OK;
}

static nnpar_status read_named_tensor(nnpar_context *ctx, nnpar_dump *dump, const char *name,
                                      nnpar_tensor **out)
{
    for (size_t i = 0; i < dump->count; i++) {
        if (strcmp(dump->items[i].entry.name, name) == 0) {
            return nnpar_dump_read(ctx, dump, i, out);
        }
    }
    return NNPAR_OK;
}

static bool are_tensors_identical(const nnpar_tensor *a, const nnpar_tensor *b)
{
    return a && b && a->dtype == b->dtype && np_are_shapes_equal(&a->shape, &b->shape) &&
           memcmp(a->data, b->data, np_tensor_get_byte_size(a)) == 0;
}

/* Tests whether the inputs differ between the samples, and no computed tensor of the dumps does. */
static nnpar_status detect_identical_dumps(const sample_search *search, bool *is_identical)
{
    nnpar_context *ctx = search->comparison_set->ctx;
    const np_sample_result *samples = search->samples;
    size_t input = find_data_input(samples[0].feed)->index;
    *is_identical = false;
    for (size_t i = 1; i < search->count; i++) {
        *is_identical |= !are_tensors_identical(samples[0].feed->tensors[input],
                                                samples[i].feed->tensors[input]);
    }
    for (size_t k = search->result->layer_count; k-- > 0 && *is_identical;) {
        const nnpar_layer *layer = &search->result->layers[k].layer;
        NP_AUTO(tensor) *first = nullptr;
        NP_TRY(read_named_tensor(ctx, samples[0].dump, layer->dump_name, &first));
        for (size_t i = 1; i < search->count && *is_identical && layer->value->producer; i++) {
            NP_AUTO(tensor) *other = nullptr;
            NP_TRY(read_named_tensor(ctx, samples[i].dump, layer->dump_name, &other));
            *is_identical = are_tensors_identical(first, other);
        }
    }
    return NNPAR_OK;
}

/* Tests the dump against an input of zeros, or of black pixels. */
static nnpar_status test_empty_input(sample_search *search, const np_sample_result *sample,
                                     bool is_black, bool *matches)
{
    nnpar_context *ctx = search->comparison_set->ctx;
    nnpar_feed feed = *sample->feed;
    size_t input = find_data_input(&feed)->index;
    const nnpar_tensor *given = feed.tensors[input];
    np_image image = {.channel_count = 1, .height = 1, .width = 1};
    if (!np_dtype_is(given->dtype, NP_NUMERIC) ||
        (is_black && !(np_infer_image(given, &image) && image.offsets[0] != 0))) {
        return NNPAR_OK;
    }
    NP_AUTO(tensor) *empty = nullptr;
    NP_TRY(np_tensor_new(ctx, nullptr, given->dtype, &given->shape, &empty));
    empty->nominal = given->nominal;
    for (size_t i = 0; i < empty->count; i++) {
        np_tensor_set_double(
            empty, i,
            image.offsets[i / np_get_image_channel_stride(&image) % (size_t)image.channel_count]);
    }
    NP_AUTO_FREE nnpar_tensor **tensors = nullptr; /* borrowed */
    NP_NEW(ctx, tensors, feed.graph->value_count);
    memcpy(tensors, feed.tensors, feed.graph->value_count * sizeof *tensors);
    tensors[input] = empty;
    feed.tensors = tensors;
    return test_feed(search, sample, &feed, matches);
}

/* Sets `*source` to a phrase for the input that the dumps were computed from, or to NULL. */
static nnpar_status find_fixed_input(sample_search *search, const char **source)
{
    np_comparison_set *set = search->comparison_set;
    const np_sample_result *failing = search->samples;
    while (failing->comparison->finding_count == 0) {
        failing++;
    }
    bool matches = false;
    for (size_t i = 0; i < search->count; i++) {
        if (search->samples[i].comparison->finding_count == 0) {
            NP_TRY(test_feed(search, failing, search->samples[i].feed, &matches));
            NP_ALLOCATED(set->ctx, *source,
                         np_arena_format(set->ctx, &set->arena, "the input of %s",
                                         search->result->samples[i].name));
            break;
        }
    }
    for (int is_black = 0; is_black < 2 && !matches; is_black++) {
        NP_TRY(test_empty_input(search, failing, is_black, &matches));
        *source = is_black ? "a black frame" : "an input of zeros";
    }
    *source = matches ? *source : nullptr;
    return NNPAR_OK;
}

/* A layer that loses the signal gives identical outputs too, so a proof needs the input that the
 * target did use. */
static nnpar_status explain_identical_dumps(sample_search *search)
{
    np_comparison_set *set = search->comparison_set;
    const char *source = nullptr;
    NP_TRY(find_fixed_input(search, &source));
    if (source) {
        return record_cause(
            search, NP_CAUSE_INPUT_IGNORED,
            np_arena_format(set->ctx, &set->arena,
                            "the target ignores its input: all %zu samples give the "
                            "same outputs, which are the model's for %s",
                            search->count, source));
    }
    return np_append_finding_note(
        set, &search->result->findings[0].finding,
        "The target gives the same outputs for all samples, so either the input never reaches it, "
        "or a layer loses the signal.");
}

nnpar_status np_search_sample_faults(np_comparison_set *comparison_set,
                                     const np_sample_result *samples, size_t count,
                                     nnpar_comparison *merged)
{
    /* The samples' own searches often use up the time, so only a disabled search skips this one. */
    bool applies = merged->finding_count > 0 && comparison_set->options.seconds >= 0;
    for (size_t i = 0; i < count; i++) {
        applies = applies && samples[i].feed && samples[i].dump && find_data_input(samples[i].feed);
    }
    for (size_t i = 0; i < merged->finding_count; i++) {
        applies &= !merged->findings[i].finding.proven;
    }
    if (!applies) {
        return NNPAR_OK;
    }
    sample_search search = {comparison_set, samples, count, merged};
    bool is_identical;
    NP_TRY(detect_identical_dumps(&search, &is_identical));
    return is_identical ? explain_identical_dumps(&search) : search_other_samples(&search);
}
