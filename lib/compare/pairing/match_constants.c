/* Identifies the weights, biases and shape constants in a dump of all of an engine's tensors. */
#include "compare/pairing/matcher.h"

#include "core/lower_bound.h"
#include "core/sequence.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Allows for weights that are stored as float16. */
static constexpr double max_moment_error = 1e-3;

/* What the model says about the items of one shape. */
typedef struct {
    const np_match_item *example;
    bool has_unpaired_item;
    bool has_constant_dims;    /* in any axis order */
    bool fits_activation;      /* in some layout, allowing for squeezing and flattening */
    bool has_activation_shape; /* with the same rank too */
} shape_evidence;

typedef struct {
    const np_matcher *matcher;
    shape_evidence *shapes; /* distinct, by ascending element count */
    size_t shape_count;
    size_t *shape_of_item;
    bool *has_constant_values; /* by item: judged by the mean and the standard deviation */
} constant_search;

static int compare_item_shapes(const void *left, const void *right)
{
    const np_match_item *a = ((const shape_evidence *)left)->example;
    const np_match_item *b = ((const shape_evidence *)right)->example;
    if (a->sketch.count != b->sketch.count) {
        return a->sketch.count < b->sketch.count ? -1 : 1;
    }
    return a->shape.rank != b->shape.rank
               ? a->shape.rank - b->shape.rank
               : memcmp(a->shape.dims, b->shape.dims, (size_t)a->shape.rank * sizeof(int64_t));
}

static nnpar_status group_items_by_shape(np_matcher *matcher, constant_search *search)
{
    NP_ARENA_NEW(matcher->ctx, &matcher->arena, search->shapes, matcher->item_count);
    NP_ARENA_NEW(matcher->ctx, &matcher->arena, search->shape_of_item, matcher->item_count);
    shape_evidence *shapes = search->shapes;
    for (size_t i = 0; i < matcher->item_count; i++) {
        shapes[i].example = &matcher->items[i];
    }
    qsort(shapes, matcher->item_count, sizeof *shapes, compare_item_shapes);
    for (size_t i = 0; i < matcher->item_count; i++) {
        size_t item = (size_t)(shapes[i].example - matcher->items);
        if (i == 0 || compare_item_shapes(&shapes[search->shape_count - 1], &shapes[i]) != 0) {
            shapes[search->shape_count++] = shapes[i];
        }
        search->shape_of_item[item] = search->shape_count - 1;
        shapes[search->shape_count - 1].has_unpaired_item |= np_is_item_unpaired(matcher, item);
    }
    return NNPAR_OK;
}

static int compare_element_count(const void *element, const void *key)
{
    const shape_evidence *shape = element;
    return shape->example->sketch.count < *(const size_t *)key ? -1 : 0;
}

/* Returns the index of the first shape with at least `element_count` elements. */
static size_t find_first_shape(const constant_search *search, size_t element_count)
{
    return np_find_lower_bound(&element_count, search->shapes, search->shape_count,
                               sizeof *search->shapes, compare_element_count);
}

static void compare_with_constant_values(const constant_search *search,
                                         const nnpar_tensor *constant)
{
    const np_matcher *matcher = search->matcher;
    np_sketch sketch;
    np_sketch_tensor(constant, &sketch, nullptr);
    double max_error = max_moment_error * sketch.stddev; /* which bounds that of the RMS */
    for (size_t i = np_find_sorted_item(matcher, sketch.rms - max_error);
         i < matcher->item_count && matcher->sorted_items[i].rms < sketch.rms + max_error; i++) {
        const np_match_item *item = &matcher->items[matcher->sorted_items[i].item];
        search->has_constant_values[matcher->sorted_items[i].item] |=
            item->sketch.count == constant->count &&
            fabs(item->sketch.mean - sketch.mean) + fabs(item->sketch.stddev - sketch.stddev) <
                max_error &&
            np_are_dims_permuted(&item->shape, &constant->shape);
    }
}

static void compare_with_constant(const constant_search *search, const nnpar_tensor *constant)
{
    bool has_items = false;
    for (size_t i = find_first_shape(search, constant->count),
                end = find_first_shape(search, constant->count + 1);
         i < end; i++) {
        shape_evidence *evidence = &search->shapes[i];
        if (evidence->has_unpaired_item &&
            np_are_dims_permuted(&evidence->example->shape, &constant->shape)) {
            evidence->has_constant_dims = has_items = true;
        }
    }
    if (has_items) {
        compare_with_constant_values(search, constant);
    }
}

static void compare_with_activation(const constant_search *search, const np_shape *shape)
{
    size_t count = (size_t)np_shape_count_elements(shape);
    for (size_t i = find_first_shape(search, count), end = find_first_shape(search, count + 1);
         i < end; i++) {
        shape_evidence *evidence = &search->shapes[i];
        if (!evidence->has_activation_shape &&
            np_get_compatible_layouts(&evidence->example->shape, shape)) {
            evidence->fits_activation = true;
            evidence->has_activation_shape = evidence->example->shape.rank == shape->rank;
        }
    }
}

/* Converters add axes, paddings and sizes that the model has as attributes. */
static bool is_index_array(const np_matcher *matcher, size_t item)
{
    const nnpar_dump_entry *entry = &matcher->comparer->dump->items[item].entry;
    return (entry->dtype == NNPAR_INT32 || entry->dtype == NNPAR_INT64) && entry->rank <= 2;
}

/* Quantized or folded weights have other values than the model's, so their dimensions decide. Those
 * are ambiguous in a dump of activations alone, where a flat output has the shape of its bias. */
nnpar_status np_find_constant_items(np_matcher *matcher)
{
    constant_search search = {matcher};
    NP_ARENA_NEW(matcher->ctx, &matcher->arena, search.has_constant_values, matcher->item_count);
    NP_TRY(group_items_by_shape(matcher, &search));
    for (size_t i = 0; i < matcher->graph->value_count; i++) {
        const nnpar_tensor *tensor = matcher->tensors[i];
        if (matcher->values[i].signature) {
            compare_with_activation(&search, &matcher->values[i].signature->shape);
        } else if (tensor && !np_is_pairable(matcher, matcher->graph->values[i]) &&
                   !np_sequence_get_items(tensor) && np_dtype_is(tensor->dtype, NP_NUMERIC)) {
            compare_with_constant(&search, tensor);
        }
    }
    bool has_weights = false;
    for (size_t i = 0; i < search.shape_count; i++) {
        const shape_evidence *evidence = &search.shapes[i];
        has_weights |= evidence->has_constant_dims && !evidence->fits_activation &&
                       evidence->example->sketch.count >= NP_MIN_SIGNIFICANT_COUNT;
    }
    for (size_t i = 0; i < matcher->item_count && has_weights; i++) {
        const shape_evidence *evidence = &search.shapes[search.shape_of_item[i]];
        matcher->items[i].is_constant =
            np_is_item_unpaired(matcher, i) &&
            (search.has_constant_values[i] ||
             (!evidence->has_activation_shape &&
              (evidence->has_constant_dims || is_index_array(matcher, i))));
    }
    return NNPAR_OK;
}
