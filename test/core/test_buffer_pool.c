/* A bulk pool's blocks are disjoint, are reused, and outlive the pool and its parent. */
#include "support.h"

#include "core/buffer_pool.h"
#include "core/memory.h"

#include <string.h>

constexpr size_t BLOCK_COUNT = 160;

/* Every fortieth block is too large for a slab. All together fill several slabs. */
static size_t get_block_size(size_t index)
{
    return index % 40 == 39 ? 5 << 20 : 1 + index * 4099;
}

static void bulk_blocks_outlive_their_pools(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    np_buffer_pool *parent = np_buffer_pool_new(ctx);
    np_buffer_pool *pool = np_buffer_pool_new_bulk(ctx, parent);
    unsigned char *blocks[BLOCK_COUNT];
    for (size_t i = 0; i < BLOCK_COUNT; i++) {
        blocks[i] = np_buffer_pool_acquire(ctx, pool, get_block_size(i));
        assert_int_equal((uintptr_t)blocks[i] % NP_ALIGNMENT, 0);
        memset(blocks[i], (int)i, get_block_size(i));
    }
    assert_false(np_is_in_slab(blocks[0]));
    assert_true(np_is_in_slab(blocks[BLOCK_COUNT - 2]));
    assert_false(np_is_in_slab(blocks[BLOCK_COUNT - 1]));

    void *released = np_buffer_pool_acquire(ctx, pool, 1000);
    np_buffer_pool_release(pool, released);
    assert_ptr_equal(np_buffer_pool_acquire(ctx, pool, 900), released);
    np_buffer_pool_release(pool, released);

    np_buffer_pool_close(pool);
    np_buffer_pool_close(parent);
    for (size_t i = 0; i < BLOCK_COUNT; i++) {
        assert_int_equal(blocks[i][0], i);
        assert_int_equal(blocks[i][get_block_size(i) - 1], i);
        np_buffer_pool_release(pool, blocks[i]);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(bulk_blocks_outlive_their_pools)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
