/* Tests the data movement kernels against index arithmetic. */
#include "random_inputs.h"

#include "kernels/data_movement.h"
#include "kernels/elementwise.h"

/* Covers every element size. The first round of each context uses a large shape. */
static nnpar_tensor *draw_tensor_for_round(int round, int min_rank)
{
    const nnpar_dtype types[] = {NNPAR_UINT8, NNPAR_INT16, NNPAR_FLOAT32, NNPAR_INT64};
    nnpar_dtype dtype = types[draw_int(0, 3)];
    return draw_integer_tensor(dtype,
                               draw_shape((int)draw_int(min_rank, 4), round < DRAW_CONTEXT_COUNT));
}

static nnpar_tensor *tile_to_shape(const nnpar_tensor *x, np_shape shape)
{
    nnpar_tensor *y = make_poisoned_tensor(x->dtype, shape);
    for (size_t i = 0; i < y->count; i++) {
        int64_t rest = (int64_t)i;
        int64_t source = 0;
        int64_t stride = 1;
        for (int offset_from_end = 1; offset_from_end <= x->shape.rank; offset_from_end++) {
            int64_t length = x->shape.dims[x->shape.rank - offset_from_end];
            source += rest % shape.dims[shape.rank - offset_from_end] % length * stride;
            rest /= shape.dims[shape.rank - offset_from_end];
            stride *= length;
        }
        np_tensor_set_int(y, i, np_tensor_get_int(x, (size_t)source));
    }
    return y;
}

static void tile_repeats_along_each_axis(void **)
{
    for (DRAW_ROUNDS(100)) {
        nnpar_tensor *x = draw_tensor_for_round(round, 0);
        np_shape shape = x->shape;
        int64_t repeats[NNPAR_MAX_RANK] = {0};
        for (int axis = 0; axis < shape.rank; axis++) {
            repeats[axis] = draw_one_in(20) ? 0 : draw_int(1, round < DRAW_CONTEXT_COUNT ? 2 : 3);
            shape.dims[axis] *= repeats[axis];
        }
        nnpar_tensor *y;
        DRAW_OK(nnpar_tile(draw_ctx, x, repeats, (size_t)shape.rank, &y));
        assert_close_exactly(track_tensor(y), tile_to_shape(x, shape));
    }
}

static void expand_and_where_broadcast(void **)
{
    for (DRAW_ROUNDS(100)) {
        nnpar_tensor *if_false = draw_tensor_for_round(round, 0);
        nnpar_tensor *if_true =
            draw_integer_tensor(if_false->dtype, draw_broadcastable_shape(if_false->shape));
        nnpar_tensor *condition =
            draw_integer_tensor(NNPAR_BOOL, draw_broadcastable_shape(if_false->shape));
        nnpar_tensor *expected = tile_to_shape(if_true, if_false->shape);
        nnpar_tensor *y = make_poisoned_tensor(if_false->dtype, if_false->shape);
        np_expand_tensor(draw_ctx, if_true, y);
        assert_close_exactly(y, expected);
        nnpar_tensor *mask = tile_to_shape(condition, if_false->shape);
        for (size_t i = 0; i < y->count; i++) {
            np_tensor_set_int(expected, i,
                              np_tensor_get_int(np_tensor_get_int(mask, i) ? y : if_false, i));
        }
        y = make_poisoned_tensor(if_false->dtype, if_false->shape);
        np_select_where(draw_ctx, condition, if_true, if_false, y);
        assert_close_exactly(y, expected);
    }
}

static void transposes_permute_the_axes(void **)
{
    for (DRAW_ROUNDS(150)) {
        nnpar_tensor *x = draw_tensor_for_round(round, 0);
        int order[NNPAR_MAX_RANK] = {0};
        for (int axis = 0; axis < x->shape.rank; axis++) {
            int64_t other = draw_int(0, axis);
            order[axis] = order[other];
            order[other] = axis;
        }
        nnpar_tensor *y;
        DRAW_OK(np_create_transposed_tensor(draw_ctx, nullptr, x, order, &y));
        track_tensor(y);
        assert_int_equal(y->count, x->count);
        for (size_t i = 0; i < y->count; i++) {
            int64_t rest = (int64_t)i;
            int64_t source = 0;
            for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
                int64_t length = x->shape.dims[order[axis]];
                source += rest % length *
                          np_shape_multiply_dims(&x->shape, order[axis] + 1, x->shape.rank);
                rest /= length;
            }
            assert_int_equal(np_tensor_get_int(y, i), np_tensor_get_int(x, (size_t)source));
        }
    }
}

static void gather_selects_indices(void **)
{
    for (DRAW_ROUNDS(100)) {
        nnpar_tensor *x = draw_tensor_for_round(round, 1);
        int axis = (int)draw_int(0, x->shape.rank - 1);
        int64_t length = x->shape.dims[axis];
        const int64_t positions[] = {length - 1, draw_int(0, length - 1), 0};
        np_shape shape = x->shape;
        shape.dims[axis] = 3;
        nnpar_tensor *y = make_poisoned_tensor(x->dtype, shape);
        np_gather_slices(draw_ctx, x, axis, positions, 3, y);
        int64_t inner = np_shape_multiply_dims(&shape, axis + 1, shape.rank);
        for (int64_t i = 0; i < (int64_t)y->count; i++) {
            int64_t source =
                (i / inner / 3 * length + positions[i / inner % 3]) * inner + i % inner;
            assert_int_equal(np_tensor_get_int(y, (size_t)i), np_tensor_get_int(x, (size_t)source));
        }
    }
}

static void squeeze_removes_the_listed_axes_or_all_of_length_one(void **)
{
    nnpar_tensor *x = make_tensor_from_list(DRAW_SHAPE(1, 3, 1, 1), DRAW_LIST(4, 5, 6));
    nnpar_tensor *y;
    DRAW_OK(nnpar_squeeze(draw_ctx, x, nullptr, 0, &y));
    assert_close_to_list(track_tensor(y), DRAW_SHAPE(3), 4, 5, 6);
    DRAW_OK(nnpar_squeeze(draw_ctx, x, (int64_t[]){-1, 0}, 2, &y));
    assert_close_to_list(track_tensor(y), DRAW_SHAPE(3, 1), 4, 5, 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DRAW_TEST(tile_repeats_along_each_axis),
        DRAW_TEST(expand_and_where_broadcast),
        DRAW_TEST(transposes_permute_the_axes),
        DRAW_TEST(gather_selects_indices),
        DRAW_TEST(squeeze_removes_the_listed_axes_or_all_of_length_one),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
