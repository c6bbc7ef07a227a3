/* Tests parsing and applying name maps. */
#include "support.h"

#include "dumps/pairing.h"

static const char *const dump_names[] = {"a b", "\xC3\xA9", "v1", "v2", "v3"};

static int describe_entry(void *, size_t index, nnpar_dump_entry *entry)
{
    entry->name = dump_names[index];
    entry->dtype = NNPAR_FLOAT32;
    return 0;
}

static int fail_read(void *, size_t, void *, size_t)
{
    return 1;
}

static nnpar_dump *open_dump(nnpar_context *ctx)
{
    nnpar_dump_source source = {sizeof source, nullptr, NP_COUNT(dump_names), describe_entry,
                                fail_read};
    nnpar_dump *dump;
    assert_succeeds(ctx, nnpar_dump_open_source(ctx, &source, &dump));
    return dump;
}

typedef struct {
    char text[512];
} pairing_text;

/* Pairs the dump with a chain v1, v2, ... and frees it. Returns the paired names followed by any
 * warning, or the error message. */
static pairing_text format_pairing(nnpar_context *ctx, nnpar_dump *dump, nnpar_status status)
{
    nnpar_graph *graph = build_negation_chain(ctx, 8, 1);
    np_pairing pairing = {0};
    status = status == NNPAR_OK ? np_pair_by_name(ctx, graph, dump, &pairing) : status;
    pairing_text actual;
    size_t length = 0;
    for (size_t i = 0; status == NNPAR_OK && i < dump->count; i++) {
        size_t value = pairing.value_of_item[i];
        length += np_format(actual.text + length, sizeof actual.text - length, "%s ",
                            value == NP_NONE ? "-" : graph->values[value]->name);
    }
    const char *warning = pairing.map_warning ? pairing.map_warning : "";
    np_format(actual.text + length, sizeof actual.text - length, "%s",
              status == NNPAR_OK ? warning : ctx->message);
    np_arena_clear(&pairing.arena);
    nnpar_graph_free(graph);
    nnpar_dump_free(dump);
    return actual;
}

typedef struct {
    const char *bytes;
    size_t size;
} file_contents;

#define BYTES(literal) {literal, sizeof(literal) - 1}

static pairing_text load_name_map(fixture *f, file_contents map)
{
    nnpar_dump *dump = open_dump(f->ctx);
    const char *path = fixture_write_file(f, "names.csv", map.bytes, map.size);
    return format_pairing(f->ctx, dump, nnpar_dump_load_names(f->ctx, dump, path));
}

static void parses_common_encodings_and_separators(void **state)
{
    static const file_contents maps[] = {
        BYTES("a b,v4\n\xC3\xA9,v5\n"),
        BYTES("\xEF\xBB\xBFv4,a b\r\nv5,\xC3\xA9"),
        BYTES("My layers\n\nONNX;vendor\n\"v4\"; \"a b\"\n;\nv5;\xC3\xA9;\n"),
        BYTES("\xFF\xFE"
              "a\0 \0b\0\t\0v\0"
              "4\0\r\0\xE9\0\t\0v\0"
              "5\0"),
        BYTES("\xFE\xFF\0a\0 \0b\0,\0v\0"
              "4\0\n\0\xE9\0,\0v\0"
              "5"),
        BYTES("# note\nlayer  file\n-----  ----\nv4   'a b.npy'\nv5   out/\xC3\xA9.npy\n"),
        BYTES("n,dump,note,model\n1,a b,,v4\n2,\xC3\xA9,sure,v5\n"),
        BYTES("a b -> v4\n\xC3\xA9 -> v5\n"),
    };
    for (size_t i = 0; i < NP_COUNT(maps); i++) {
        assert_string_equal(load_name_map(*state, maps[i]).text, "v4 v5 v1 v2 v3 ");
    }
}

static void header_row_selects_model_column(void **state)
{
    assert_string_equal(
        load_name_map(*state, (file_contents)BYTES("dump,model\nv1,v2\nv2,v3\nv3,v1")).text,
        "- - v2 v3 v1 ");
    assert_string_equal(
        load_name_map(*state, (file_contents)BYTES("ONNX,NPU\nv1,v2\nv2,v3\nv3,v1")).text,
        "- - v3 v1 v2 ");
}

static void errors_report_line_number(void **state)
{
    static const struct {
        file_contents map;
        const char *substring;
    } cases[] = {
        {BYTES("a b,v4\n\xC3\xA9,w\n"), "names.csv: line 2: the model has no tensor or node 'w'"},
        {BYTES("a b,v4\n\n\xC3\xA9,v4\n"), "line 3: 'v4' is mapped twice"},
        {BYTES("a b,v4\r\na b,v5\r\n"), "line 2: 'a b' is mapped twice"},
        {BYTES("a b,v4\n\"c,v5\n"), "line 2: unterminated quote"},
        {BYTES("a b,v4\nc,v5\n"), "line 2: the dump has no 'c'"},
        {BYTES("v1,v2\n"), "column order is ambiguous"},
        {BYTES("p,v4\nq,v5\n"), "no line names a tensor of the dump"},
        {BYTES("v4\nv5\n"), "no line contains two names"},
        {BYTES(""), "no line contains two names"},
        {BYTES("PK\0\0"), "is not text in UTF-8"},
    };
    for (size_t i = 0; i < NP_COUNT(cases); i++) {
        pairing_text actual = load_name_map(*state, cases[i].map);
        if (!strstr(actual.text, cases[i].substring)) {
            fail_msg("actual text '%s' does not contain '%s'", actual.text, cases[i].substring);
        }
    }
}

static void explicit_mapping_overrides_name_matching(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_dump *dump = open_dump(ctx);
    assert_fails(ctx, nnpar_dump_map_name(ctx, dump, "c", "v1"), NNPAR_INVALID_ARGUMENT, "'c'");
    assert_string_equal(format_pairing(ctx, dump, nnpar_dump_map_name(ctx, dump, "v1", "v2")).text,
                        "- - v2 - v3 ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(parses_common_encodings_and_separators),
        FIXTURE_TEST(header_row_selects_model_column),
        FIXTURE_TEST(errors_report_line_number),
        FIXTURE_TEST(explicit_mapping_overrides_name_matching),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
