/* Generates seeded random shapes and tensors for kernel tests. */
#include "random_inputs.h"

#include "core/random.h"

#include <math.h>
#include <string.h>

constexpr size_t MAX_TRACKED_TENSORS = 256;
constexpr int64_t LARGE_ELEMENT_COUNT = 40000;

nnpar_context *draw_ctx;

static nnpar_context *contexts[DRAW_CONTEXT_COUNT];
static nnpar_tensor *tracked_tensors[MAX_TRACKED_TENSORS];
static size_t tracked_count;
static uint64_t seed;
static int current_round;

static void free_tracked_tensors(void)
{
    while (tracked_count > 0) {
        nnpar_tensor_free(tracked_tensors[--tracked_count]);
    }
}

int draw_setup(void **)
{
    nnpar_blas_set_threads(1); /* makes the library's thread pool split matrix products */
    for (size_t i = 0; i < DRAW_CONTEXT_COUNT; i++) {
        if (nnpar_context_new(nullptr, &contexts[i]) != NNPAR_OK ||
            nnpar_context_set_threads(contexts[i], i % 2 ? 3 : 1) != NNPAR_OK) {
            return -1;
        }
        contexts[i]->portable_only = i >= 2;
    }
    draw_start_round(0, 1);
    return 0;
}

int draw_teardown(void **)
{
    free_tracked_tensors();
    for (size_t i = 0; i < DRAW_CONTEXT_COUNT; i++) {
        nnpar_context_free(contexts[i]);
    }
    return 0;
}

bool draw_start_round(int round, int count)
{
    free_tracked_tensors();
    current_round = round;
    seed = (uint64_t)round;
    draw_ctx = contexts[round % DRAW_CONTEXT_COUNT];
    return round < count;
}

int64_t draw_int(int64_t min, int64_t max)
{
    return min + (int64_t)(np_draw_random_bits(&seed) % (uint64_t)(max - min + 1));
}

bool draw_one_in(int64_t denominator)
{
    return draw_int(1, denominator) == 1;
}

float draw_float(double min, double max)
{
    return (float)(min + (max - min) * np_draw_uniform(&seed));
}

np_shape draw_shape(int rank, bool large)
{
    np_shape shape = {rank, {0}};
    for (int axis = 0; axis < rank; axis++) {
        shape.dims[axis] = draw_int(1, axis == rank - 1 ? 19 : 4);
    }
    if (large && rank > 0) {
        int64_t factor = LARGE_ELEMENT_COUNT / np_shape_count_elements(&shape) + 1;
        shape.dims[draw_int(0, rank - 1)] *= factor;
    }
    return shape;
}

np_shape draw_broadcastable_shape(np_shape shape)
{
    int dropped = draw_one_in(3) ? (int)draw_int(0, shape.rank) : 0;
    np_shape result = {shape.rank - dropped, {0}};
    for (int axis = 0; axis < result.rank; axis++) {
        result.dims[axis] = draw_one_in(3) ? 1 : shape.dims[dropped + axis];
    }
    return result;
}

size_t get_broadcast_source_index(const np_shape *from, const np_shape *to, size_t index)
{
    size_t source = 0;
    size_t stride = 1;
    for (int offset_from_end = 1; offset_from_end <= from->rank; offset_from_end++) {
        size_t length = (size_t)from->dims[from->rank - offset_from_end];
        source += index % length * stride;
        stride *= length;
        index /= (size_t)to->dims[to->rank - offset_from_end];
    }
    return source;
}

nnpar_tensor *track_tensor(nnpar_tensor *tensor)
{
    assert_non_null(tensor);
    assert_true(tracked_count < MAX_TRACKED_TENSORS);
    tracked_tensors[tracked_count++] = tensor;
    return tensor;
}

nnpar_tensor *make_poisoned_tensor(nnpar_dtype dtype, np_shape shape)
{
    nnpar_tensor *x;
    DRAW_OK(np_tensor_new(draw_ctx, nullptr, dtype, &shape, &x));
    memset(x->data, 0x77, np_tensor_get_byte_size(x));
    return track_tensor(x);
}

nnpar_tensor *draw_tensor(np_shape shape)
{
    nnpar_tensor *x = make_poisoned_tensor(NNPAR_FLOAT32, shape);
    for (size_t i = 0; i < x->count; i++) {
        ((float *)x->data)[i] = draw_float(-1, 1);
    }
    return x;
}

nnpar_tensor *draw_integer_tensor(nnpar_dtype dtype, np_shape shape)
{
    nnpar_tensor *x = make_poisoned_tensor(dtype, shape);
    for (size_t i = 0; i < x->count; i++) {
        np_tensor_set_int(x, i, draw_int(0, dtype == NNPAR_BOOL ? 1 : 100));
    }
    return x;
}

nnpar_tensor *make_tensor_from_list(np_shape shape, const double *values, size_t count)
{
    nnpar_tensor *x = make_poisoned_tensor(NNPAR_FLOAT32, shape);
    assert_int_equal(x->count, count);
    np_store_doubles(x->dtype, x->data, 0, 1, count, values);
    return x;
}

void inject_nonfinite_values(nnpar_tensor *x)
{
    const double nonfinite_values[] = {NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < NP_COUNT(nonfinite_values) && x->count > 0; i++) {
        np_tensor_set_double(x, (size_t)draw_int(0, (int64_t)x->count - 1), nonfinite_values[i]);
    }
}

nnpar_tensor *transpose_to_channels_last(const nnpar_tensor *x)
{
    np_shape shape = x->shape;
    size_t channels = (size_t)shape.dims[1];
    size_t pixels = (size_t)np_shape_multiply_dims(&shape, 2, shape.rank);
    memmove(shape.dims + 1, shape.dims + 2, (size_t)(shape.rank - 2) * sizeof(int64_t));
    shape.dims[shape.rank - 1] = (int64_t)channels;
    nnpar_tensor *y = make_poisoned_tensor(NNPAR_FLOAT32, shape);
    for (size_t i = 0; i < x->count; i++) {
        size_t plane = i / pixels;
        size_t index = (plane / channels * pixels + i % pixels) * channels + plane % channels;
        ((float *)y->data)[index] = ((const float *)x->data)[i];
    }
    return y;
}

np_shape draw_window(int64_t channels, int spatial, int64_t *kernel, nnpar_window *window)
{
    np_shape x = {2 + spatial, {draw_int(1, 2), channels}};
    *window = (nnpar_window){0};
    window->auto_pad = draw_one_in(2) ? NNPAR_PAD_EXPLICIT : (nnpar_auto_pad)draw_int(1, 3);
    for (int i = 0; i < spatial; i++) {
        kernel[i] = draw_int(1, 6 - spatial);
        window->strides[i] = draw_int(0, 3);
        window->dilations[i] = draw_one_in(3) ? draw_int(2, 3) : 1;
        int64_t extent = (kernel[i] - 1) * window->dilations[i] + 1;
        int64_t min = window->auto_pad == NNPAR_PAD_VALID ? extent : 1;
        if (window->auto_pad == NNPAR_PAD_EXPLICIT) {
            window->pads_begin[i] = draw_int(0, extent - 1);
            window->pads_end[i] = draw_int(0, extent - 1);
            min = NP_MAX(extent - window->pads_begin[i] - window->pads_end[i], 1);
        }
        x.dims[2 + i] = min + draw_int(0, i == spatial - 1 ? 40 / spatial : 3);
    }
    return x;
}

void draw_check_status(nnpar_status status, nnpar_status expected, const char *substring,
                       const char *file, int line)
{
    const char *message = nnpar_context_message(draw_ctx);
    if (status != expected || !strstr(message, substring)) {
        fail_msg("%s:%d: round %d: expected %s '%s', got %s '%s'", file, line, current_round,
                 nnpar_status_name(expected), substring, nnpar_status_name(status), message);
    }
}

void assert_close_at(const nnpar_tensor *actual, const nnpar_tensor *expected, double tolerance,
                     const char *file, int line)
{
    if (!np_are_shapes_equal(&actual->shape, &expected->shape)) {
        fail_msg("%s:%d: round %d: actual shape %s differs from expected shape %s", file, line,
                 current_round, NP_SHAPE_TEXT(&actual->shape), NP_SHAPE_TEXT(&expected->shape));
    }
    double scale = 1;
    for (size_t i = 0; i < expected->count && tolerance > 0; i++) {
        double magnitude = fabs(np_tensor_get_double(expected, i));
        scale = isfinite(magnitude) && magnitude > scale ? magnitude : scale;
    }
    for (size_t i = 0; i < expected->count; i++) {
        double a = np_tensor_get_double(actual, i);
        double e = np_tensor_get_double(expected, i);
        if (!(a == e || fabs(a - e) <= tolerance * scale || (isnan(a) && isnan(e)))) {
            fail_msg("%s:%d: round %d: element %zu of %s is %.9g, expected %.9g", file, line,
                     current_round, i, NP_SHAPE_TEXT(&actual->shape), a, e);
        }
    }
}
