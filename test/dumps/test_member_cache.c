/* The cache of archive members stays bounded. */
#include "support.h"

#include "dumps/readers/member_cache.h"

#include <stdio.h>

/* Caches a tensor for an unfinished member. Returns whether the member had a tensor already. */
static bool cache_tensor(fixture *f, int file_index, uint64_t offset)
{
    char name[32];
    snprintf(name, sizeof name, "%d.npz", file_index);
    np_dump_file file = {};
    assert_succeeds(f->ctx, np_file_open(f->ctx, fixture_get_path(f, name), &file.file));
    np_stream stream = {.ctx = f->ctx, .file = &file, .extent.offset = offset};
    np_cached_member *member;
    assert_succeeds(f->ctx, np_get_cached_member(&stream, &member));
    np_file_close(&file.file);
    nnpar_tensor **tensor = np_get_cached_tensor(member, false);
    bool was_cached = *tensor != nullptr;
    *tensor = was_cached ? *tensor : make_float_tensor(f->ctx, DIMS(1), nullptr);
    return was_cached;
}

static void create_files(fixture *f, int count)
{
    for (int i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "%d.npz", i);
        fixture_write_file(f, name, "PK", 2);
    }
}

static void the_least_recently_used_files_are_evicted(void **state)
{
    create_files(*state, 100);
    for (int i = 0; i < 100; i++) {
        assert_false(cache_tensor(*state, i, 0));
        assert_true(cache_tensor(*state, 0, 0));
    }
    assert_true(cache_tensor(*state, 90, 0));
    assert_false(cache_tensor(*state, 50, 0));
}

static void all_members_of_one_file_are_kept(void **state)
{
    create_files(*state, 1);
    for (uint64_t i = 0; i < 200; i++) {
        assert_int_equal(cache_tensor(*state, 0, i % 100), i >= 100);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_least_recently_used_files_are_evicted),
        FIXTURE_TEST(all_members_of_one_file_are_kept),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
