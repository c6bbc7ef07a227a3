/* Tests ONNX import: lossless parsing, resource limits and errors for malformed files. */
#include "core/file.h"
#include "graph/graph.h"
#include "proto_encoder.h"
#include "support.h"

#include <stdlib.h>
#include <sys/stat.h>

static nnpar_graph *parse_model(nnpar_context *ctx, proto model, const char *directory)
{
    nnpar_graph *graph;
    assert_succeeds(ctx, nnpar_graph_parse(ctx, model.bytes, model.size, directory, &graph));
    return graph;
}

static nnpar_status try_parse_model(nnpar_context *ctx, proto model, const char *directory)
{
    nnpar_graph *graph;
    nnpar_status status = nnpar_graph_parse(ctx, model.bytes, model.size, directory, &graph);
    assert_int_equal(graph != nullptr, status == NNPAR_OK);
    nnpar_graph_free(graph);
    return status;
}

static const nnpar_tensor *get_weights(const nnpar_graph *graph)
{
    return nnpar_value_initializer(nnpar_graph_find_value(graph, "w"));
}

static void preserves_graph_structure(void **state)
{
    fixture *f = *state;
    nnpar_graph *graph = parse_model(f->ctx, proto_make_sample_model(), nullptr);
    assert_string_equal(nnpar_graph_name(graph), "sample");
    assert_string_equal(graph->model.producer_name, "by hand");
    assert_int_equal(graph->model.ir_version, 8);
    assert_int_equal(nnpar_graph_opset(graph, ""), 13);
    assert_int_equal(nnpar_graph_opset(graph, "ai.onnx"), 13);
    assert_int_equal(nnpar_graph_opset(graph, "com.example"), 3);
    assert_int_equal(nnpar_graph_opset(graph, "com.other"), 0);
    assert_int_equal(nnpar_graph_input_count(graph), 1);
    assert_int_equal(graph->listed_input_count, 2);
    assert_floats_equal(get_weights(graph), FLOATS(1.5F, -2));
    const nnpar_node *node = nnpar_graph_node(graph, 0);
    assert_string_equal(nnpar_node_name(node), "odd");
    assert_string_equal(nnpar_node_op_type(node), "Odd");
    assert_string_equal(nnpar_node_domain(node), "com.example");
    assert_int_equal(node->opset, 3);
    assert_int_equal(nnpar_node_input_count(node), 3);
    assert_null(nnpar_node_input(node, 1));
    const nnpar_graph *body = nnpar_attribute_graph(nnpar_node_find_attribute(node, "body"));
    assert_string_equal(nnpar_graph_name(body), "body");
    assert_string_equal(nnpar_node_op_type(nnpar_graph_node(body, 0)), "Relu");
    assert_int_equal(nnpar_graph_node(body, 0)->opset, 13);
    assert_int_equal(nnpar_graph_find_value(body, "x")->role, NP_CAPTURED);
    nnpar_graph_free(graph);
}

static void preserves_every_attribute_type(void **state)
{
    fixture *f = *state;
    nnpar_graph *graph = parse_model(f->ctx, proto_make_sample_model(), nullptr);
    const nnpar_node *node = nnpar_graph_node(graph, 0);
    assert_int_equal(nnpar_node_attribute_count(node), 9);
    for (size_t i = 0; i < 9; i++) {
        assert_int_equal(nnpar_attribute_kind(nnpar_node_attribute(node, i)), i + 1);
    }
    const nnpar_attribute *attributes = node->attributes;
    assert_true(nnpar_attribute_floats(&attributes[0])[0] == 0.25F);
    assert_true(nnpar_attribute_ints(&attributes[1])[0] == INT64_MIN);
    size_t length;
    assert_memory_equal(nnpar_attribute_string(&attributes[2], 0, &length), "a\0b", 4);
    assert_int_equal(length, 3);
    assert_floats_equal(nnpar_attribute_tensor(&attributes[3]), FLOATS(1.5F, -2));
    assert_memory_equal(nnpar_attribute_floats(&attributes[5]), ((float[]){1, -0.5F}), 8);
    assert_memory_equal(nnpar_attribute_ints(&attributes[6]), ((int64_t[]){3, -4}), 16);
    assert_string_equal(nnpar_attribute_string(&attributes[7], 1, nullptr), "two");
    assert_non_null(
        memmem(attributes[8].extras.data, attributes[8].extras.size, (float[]){1.5F, -2}, 8));
    nnpar_graph_free(graph);
}

static void assert_ends_in_unknown_field(np_bytes preserved, const char *text)
{
    proto field = {0};
    proto_append_string(&field, PROTO_UNKNOWN_FIELD, text);
    assert_true(preserved.size >= field.size);
    assert_memory_equal(preserved.data + preserved.size - field.size, field.bytes, field.size);
}

static void preserves_unknown_fields_per_message(void **state)
{
    fixture *f = *state;
    nnpar_graph *graph = parse_model(f->ctx, proto_make_sample_model(), nullptr);
    const nnpar_node *node = nnpar_graph_node(graph, 0);
    assert_ends_in_unknown_field(graph->model.extras, "model");
    assert_ends_in_unknown_field(graph->opsets[1].extras, "opset");
    assert_ends_in_unknown_field(graph->extras, "graph");
    assert_ends_in_unknown_field(graph->listed_inputs[0].declared->original, "input");
    assert_ends_in_unknown_field(nnpar_graph_find_value(graph, "w")->initializer_extras, "tensor");
    assert_ends_in_unknown_field(node->extras, "node");
    assert_ends_in_unknown_field(node->attributes[0].extras, "attribute");
    assert_ends_in_unknown_field(node->attributes[3].tensor_extras, "tensor");
    nnpar_graph_free(graph);
}

static void reads_data_from_typed_fields(void **state)
{
    static const struct {
        nnpar_dtype dtype;
        unsigned field;
        int64_t stored;
        int64_t count;
        double values[2];
    } rows[] = {
        {NNPAR_INT8, 5, -3, 1, {-3}},
        {NNPAR_BOOL, 5, 1, 1, {1}},
        {NNPAR_FLOAT16, 5, 0xC100, 1, {-2.5}},
        {NNPAR_BFLOAT16, 5, 0x3FC0, 1, {1.5}},
        {NNPAR_INT4, 5, 0x7E, 2, {-2, 7}},
        {NNPAR_UINT4, 5, 0x7E, 2, {14, 7}},
        {NNPAR_INT64, 7, -5000000000, 1, {-5e9}},
        {NNPAR_UINT32, 11, 4000000000, 1, {4e9}},
    };
    fixture *f = *state;
    for (size_t i = 0; i < NP_COUNT(rows); i++) {
        proto tensor = proto_make_tensor("w", (int)rows[i].dtype, rows[i].count);
        proto_append_int(&tensor, rows[i].field, rows[i].stored);
        nnpar_graph *graph = parse_model(f->ctx, proto_make_initializer_model(tensor), nullptr);
        assert_int_equal(nnpar_tensor_dtype(get_weights(graph)), rows[i].dtype);
        for (size_t index = 0; index < (size_t)rows[i].count; index++) {
            assert_true(np_tensor_get_double(get_weights(graph), index) == rows[i].values[index]);
        }
        nnpar_graph_free(graph);
    }
}

static void rejects_data_size_and_shape_mismatch(void **state)
{
    static const struct {
        int64_t length;
        nnpar_status status;
    } rows[] = {{1, NNPAR_MALFORMED},
                {3, NNPAR_MALFORMED},
                {-2, NNPAR_MALFORMED},
                {INT64_MAX, NNPAR_OVER_LIMIT}};
    fixture *f = *state;
    for (size_t i = 0; i < NP_COUNT(rows); i++) {
        proto tensor = proto_make_tensor("w", NNPAR_UINT8, rows[i].length);
        proto_append_string(&tensor, 9, "ab");
        assert_fails(f->ctx, try_parse_model(f->ctx, proto_make_initializer_model(tensor), nullptr),
                     rows[i].status, "initializer 'w'");
    }
}

static void enforces_each_limit(void **state)
{
    static const struct {
        nnpar_limit limit;
        uint64_t too_low;
        uint64_t enough;
    } rows[] = {{NNPAR_LIMIT_ELEMENTS, 1, 2},
                {NNPAR_LIMIT_RANK, 1, 2},
                {NNPAR_LIMIT_NESTING, 0, 1},
                {NNPAR_LIMIT_NODES, 1, 2},
                {NNPAR_LIMIT_MEMORY, 1000, 1 << 20}};
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    for (size_t i = 0; i < NP_COUNT(rows); i++) {
        assert_succeeds(ctx, nnpar_context_set_limit(ctx, rows[i].limit, rows[i].too_low));
        assert_fails(ctx, try_parse_model(ctx, proto_make_sample_model(), nullptr),
                     NNPAR_OVER_LIMIT, "");
        assert_succeeds(ctx, nnpar_context_set_limit(ctx, rows[i].limit, rows[i].enough));
        assert_succeeds(ctx, try_parse_model(ctx, proto_make_sample_model(), nullptr));
    }
}

/* Parses from an exactly sized heap block, so that ASan detects overreads. A graph that loads must
 * support shape inference and reporting. Returns whether it loaded. */
static bool try_load_corrupted(nnpar_context *ctx, const uint8_t *bytes, size_t size)
{
    uint8_t *copy = malloc(size);
    nnpar_graph *graph;
    nnpar_status status =
        nnpar_graph_parse(ctx, copy ? memcpy(copy, bytes, size) : nullptr, size, CASES, &graph);
    free(copy);
    if (status != NNPAR_OK) {
        assert_in_range(status, NNPAR_IO_ERROR, NNPAR_OVER_LIMIT);
        assert_null(graph);
        return false;
    }
    nnpar_shapes *shapes;
    if (nnpar_shapes_infer(ctx, graph, nullptr, &shapes) == NNPAR_OK) {
        char *report;
        assert_succeeds(ctx, nnpar_report_graph(ctx, shapes, NNPAR_REPORT_FULL, &report));
        nnpar_memory_free(report);
    }
    nnpar_shapes_free(shapes);
    nnpar_graph_free(graph);
    return true;
}

static void handles_truncation_and_corruption(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    proto model = proto_make_sample_model();
    size_t loaded = 0;
    for (size_t size = 1; size < model.size; size++) {
        loaded += try_load_corrupted(ctx, model.bytes, size);
    }
    assert_int_equal(loaded, 2); /* truncated right after either opset import */
    for (size_t bit = 0; bit < 8 * model.size; bit++) {
        proto corrupted = model;
        corrupted.bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
        try_load_corrupted(ctx, corrupted.bytes, corrupted.size);
    }
}

static void handles_corruption_of_exported_model(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    uint8_t *bytes;
    size_t size;
    assert_succeeds(ctx, np_file_load(ctx, CASES "squeeze_heads_external.onnx", &bytes, &size));
    assert_true(try_load_corrupted(ctx, bytes, size));
    for (size_t index = 1; index < size; index++) {
        assert_false(try_load_corrupted(ctx, bytes, index));
        bytes[index] ^= (uint8_t)(1U << index % 8);
        try_load_corrupted(ctx, bytes, size);
        bytes[index] ^= (uint8_t)(1U << index % 8);
    }
    np_free(bytes);
}

static void error_identifies_non_onnx_file_type(void **state)
{
    static const char *const rows[][2] = {
        {"", "empty"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"PK\3\4 archive", "zip archive"},
        {"<!DOCTYPE html>", "HTML"},
        {"\x08\x08\x3A\x7F", "truncated"},
        {"plain words", "not an ONNX model"},
    };
    fixture *f = *state;
    nnpar_graph *graph;
    for (size_t i = 0; i < NP_COUNT(rows); i++) {
        const char *path = fixture_write_file(f, "model.onnx", rows[i][0], strlen(rows[i][0]));
        assert_fails(f->ctx, nnpar_graph_load(f->ctx, path, &graph), NNPAR_MALFORMED, rows[i][1]);
        assert_non_null(strstr(nnpar_context_message(f->ctx), path));
    }
    assert_fails(f->ctx, nnpar_graph_load(f->ctx, f->directory, &graph), NNPAR_IO_ERROR,
                 "a directory");
    assert_fails(f->ctx, nnpar_graph_load(f->ctx, fixture_get_path(f, "absent.onnx"), &graph),
                 NNPAR_IO_ERROR, "absent.onnx");
}

static void external_weights_equal_embedded_ones(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_graph *embedded;
    nnpar_graph *external;
    assert_succeeds(ctx, nnpar_graph_load(ctx, CASES "squeeze_heads.onnx", &embedded));
    assert_succeeds(ctx, nnpar_graph_load(ctx, CASES "squeeze_heads_external.onnx", &external));
    size_t compared = 0;
    for (size_t i = 0; i < embedded->value_count; i++) {
        const nnpar_value *value = embedded->values[i];
        if (value->initializer) {
            assert_floats_equal(nnpar_graph_find_value(external, value->name)->initializer,
                                value->initializer->count, value->initializer->data);
            compared++;
        }
    }
    assert_int_equal(compared, 12);
    nnpar_graph_free(embedded);
    nnpar_graph_free(external);
}

static void add_entry(proto *tensor, const char *key, const char *value)
{
    proto entry = {0};
    proto_append_string(&entry, 1, key);
    proto_append_string(&entry, 2, value);
    proto_append_message(tensor, 13, entry);
}

static proto make_external_data_model(const char *location, const char *offset)
{
    proto tensor = proto_make_tensor("w", NNPAR_FLOAT32, 2);
    add_entry(&tensor, "location", location);
    add_entry(&tensor, "offset", offset);
    proto_append_int(&tensor, 14, 1);
    return proto_make_initializer_model(tensor);
}

static void reads_external_data_from_model_directory(void **state)
{
    fixture *f = *state;
    nnpar_context *ctx = f->ctx;
    assert_fails(ctx, try_parse_model(ctx, make_external_data_model("w.bin", "4"), f->directory),
                 NNPAR_IO_ERROR, "copy that file along with the model");
    assert_non_null(strstr(nnpar_context_message(ctx), "w.bin: cannot open file"));
    fixture_write_file(f, "w.bin", (float[]){1, 2, 3}, 12);
    nnpar_graph *graph = parse_model(ctx, make_external_data_model("w.bin", "4"), f->directory);
    assert_floats_equal(get_weights(graph), FLOATS(2, 3));
    nnpar_graph_free(graph);
    assert_fails(ctx, try_parse_model(ctx, make_external_data_model("w.bin", "4"), nullptr),
                 NNPAR_INVALID_ARGUMENT, "specify the directory");
    assert_fails(ctx, try_parse_model(ctx, make_external_data_model("w.bin", "5"), f->directory),
                 NNPAR_MALFORMED, "truncated");
    assert_fails(ctx, try_parse_model(ctx, make_external_data_model("w.bin", "-1"), f->directory),
                 NNPAR_MALFORMED, "must be a non-negative integer");
}

static void rejects_external_data_outside_model_directory(void **state)
{
    fixture *f = *state;
    const proto models[] = {
        make_external_data_model(fixture_write_file(f, "w.bin", (float[]){1, 2}, 8), "0"),
        make_external_data_model("../w.bin", "0"), make_external_data_model(".//../w.bin", "0")};
    const char *directory = fixture_get_path(f, "model");
    assert_int_equal(mkdir(directory, 0700), 0);
    for (size_t i = 0; i < NP_COUNT(models); i++) {
        assert_fails(f->ctx, try_parse_model(f->ctx, models[i], directory), NNPAR_MALFORMED,
                     "must be inside the model's directory");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(preserves_graph_structure),
        FIXTURE_TEST(preserves_every_attribute_type),
        FIXTURE_TEST(preserves_unknown_fields_per_message),
        FIXTURE_TEST(reads_data_from_typed_fields),
        FIXTURE_TEST(rejects_data_size_and_shape_mismatch),
        FIXTURE_TEST(enforces_each_limit),
        FIXTURE_TEST(handles_truncation_and_corruption),
        FIXTURE_TEST(handles_corruption_of_exported_model),
        FIXTURE_TEST(error_identifies_non_onnx_file_type),
        FIXTURE_TEST(external_weights_equal_embedded_ones),
        FIXTURE_TEST(reads_external_data_from_model_directory),
        FIXTURE_TEST(rejects_external_data_outside_model_directory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
