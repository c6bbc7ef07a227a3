/* Expands templates, and builds their graphs. */
#include "jobs/probe/templates.h"

#include "core/cleanup.h"
#include "core/hash.h"
#include "core/random.h"
#include "core/sequence.h"
#include "core/text_file.h"

#include <math.h>
#include <stdlib.h>

constexpr size_t max_list_length = 2 * (size_t)NNPAR_MAX_RANK;
constexpr size_t max_operand_count = 8;
constexpr size_t max_attribute_count = 12;
/* Large enough to reach both bounds of Relu6, HardSigmoid and HardSwish. */
constexpr double input_amplitude = 7;

/* Returns the '|' or '}' that ends the alternative at `text`. */
static const char *find_alternative_end(const char *text)
{
    for (int depth = 0; depth > 0 || (*text != '|' && *text != '}'); text++) {
        depth += (*text == '{') - (*text == '}');
    }
    return text;
}

void np_expand_template(np_text *text, const char *template_text, const np_choices *choices,
                        np_choices *counts)
{
    for (const char *next = template_text; *next && *next != '|' && *next != '}'; next++) {
        if (*next != '{') {
            np_text_append(text, next, 1);
            continue;
        }
        size_t letter = (size_t)(next[1] - 'a');
        const char *selected = next + 3;
        uint8_t count = 1;
        for (next = find_alternative_end(selected); *next == '|'; count++) {
            next = find_alternative_end(next + 1);
        }
        counts->indices[letter] = count;
        for (int i = choices->indices[letter] % count; i > 0; i--) {
            selected = find_alternative_end(selected) + 1;
        }
        np_expand_template(text, selected, choices, counts);
    }
}

typedef struct {
    size_t count;
    int64_t ints[max_list_length];
    float floats[max_list_length];
} number_list;

typedef struct {
    nnpar_context *ctx;
    nnpar_builder *builder;
    np_arena arena;
    int64_t opset;
    uint64_t random_state;
    size_t constant_count;
    np_tensor_list inputs;
    const char *remaining_statements;
} graph_writer;

static void clear_writer(graph_writer *writer)
{
    nnpar_builder_free(writer->builder);
    np_tensor_list_clear(&writer->inputs);
    np_arena_clear(&writer->arena);
}

/* strtof() would depend on the locale. */
static number_list parse_numbers(const char *text)
{
    number_list list = {};
    for (char *end; *text && list.count < max_list_length; text = end + (*end == ',')) {
        list.ints[list.count] = strtoll(text, &end, 10);
        double number = (double)list.ints[list.count];
        if (*end == '.') {
            const char *digits = end + 1;
            double fraction = (double)strtoll(digits, &end, 10);
            number += (*text == '-' ? -fraction : fraction) / pow(10, (double)(end - digits));
        }
        list.floats[list.count++] = (float)number;
    }
    return list;
}

static nnpar_status make_random_tensor(graph_writer *writer, const char *kind,
                                       const number_list *dims, nnpar_tensor **out)
{
    np_shape shape;
    NP_TRY(np_shape_from_dims(writer->ctx, dims->count, dims->ints, &shape));
    NP_TRY(np_tensor_new(writer->ctx, nullptr, NNPAR_FLOAT32, &shape, out));
    double fan_in = (double)np_shape_multiply_dims(&shape, NP_MIN(shape.rank, 1), shape.rank);
    double amplitude = strchr(kind, 'x') ? input_amplitude : sqrt(3 / fan_in);
    for (size_t i = 0; i < (*out)->count; i++) {
        double unit = np_draw_uniform(&writer->random_state);
        np_tensor_set_double(*out, i,
                             amplitude * (kind[0] == 'p' ? 0.1 + 0.9 * unit : 2 * unit - 1));
    }
    return NNPAR_OK;
}

static nnpar_status add_tensor(graph_writer *writer, const char *kind, const char *numbers,
                               const char **name)
{
    nnpar_context *ctx = writer->ctx;
    number_list list = parse_numbers(numbers);
    NP_AUTO(tensor) *tensor = nullptr;
    if (strpbrk(kind, "xw")) {
        NP_TRY(make_random_tensor(writer, kind, &list, &tensor));
    } else {
        bool is_integer = kind[0] == 'i';
        NP_TRY(nnpar_tensor_new(ctx, is_integer ? NNPAR_INT64 : NNPAR_FLOAT32, kind[1] != 's',
                                &(int64_t){(int64_t)list.count},
                                is_integer ? (const void *)list.ints : list.floats, &tensor));
    }
    if (!strchr(kind, 'x')) {
        NP_ALLOCATED(ctx, *name,
                     np_arena_format(ctx, &writer->arena, "c%zu", writer->constant_count++));
        return nnpar_builder_add_constant(ctx, writer->builder, *name, tensor);
    }
    NP_ALLOCATED(ctx, *name, np_arena_format(ctx, &writer->arena, "x%zu", writer->inputs.count));
    NP_TRY(np_tensor_list_add(ctx, &writer->inputs, tensor));
    return nnpar_builder_add_input(ctx, writer->builder, *name, NNPAR_FLOAT32, list.count,
                                   list.ints, nullptr);
}

static nnpar_status add_operand(graph_writer *writer, char *token, const char **name)
{
    const char *kind = strsep(&token, ":");
    if (token) {
        return add_tensor(writer, kind, token, name);
    }
    *name = kind[0] == 'x' ? "x0" : kind[0] == '$' ? kind : nullptr;
    return NNPAR_OK;
}

static nnpar_status set_attribute(graph_writer *writer, char *value)
{
    char *name = strsep(&value, "=");
    name[strcspn(name, "@")] = '\0';
    if (!strchr("-0123456789", value[0])) {
        return nnpar_builder_set_string(writer->ctx, writer->builder, name, value);
    }
    number_list list = parse_numbers(value);
    if (strchr(value, ',')) {
        return nnpar_builder_set_ints(writer->ctx, writer->builder, name, list.ints, list.count);
    }
    return strchr(value, '.')
               ? nnpar_builder_set_float(writer->ctx, writer->builder, name, list.floats[0])
               : nnpar_builder_set_int(writer->ctx, writer->builder, name, list.ints[0]);
}

static nnpar_status add_node(graph_writer *writer, const char *op_type, size_t index,
                             const char *const *inputs, size_t input_count, size_t output_count)
{
    nnpar_context *ctx = writer->ctx;
    const char *outputs[max_operand_count];
    for (size_t i = 0; i < output_count; i++) {
        NP_ALLOCATED(ctx, outputs[i],
                     i == 0 ? np_arena_format(ctx, &writer->arena, "$%zu", index)
                            : np_arena_format(ctx, &writer->arena, "$%zu.%zu", index, i));
        bool is_read =
            writer->remaining_statements && strstr(writer->remaining_statements, outputs[i]);
        NP_TRY(is_read ? NNPAR_OK : nnpar_builder_add_output(ctx, writer->builder, outputs[i]));
    }
    return nnpar_builder_add_node(ctx, writer->builder, op_type, nullptr, inputs, input_count,
                                  outputs, output_count);
}

static nnpar_status add_statement(graph_writer *writer, char *statement, size_t index)
{
    const char *op_type = np_read_word(&statement);
    const char *inputs[max_operand_count];
    char *attributes[max_attribute_count];
    size_t input_count = 0;
    size_t attribute_count = 0;
    size_t output_count = 1;
    for (char *token; *(token = np_read_word(&statement));) {
        const char *value = strchr(token, '=');
        const char *first_input_opset = strchr(token, '@');
        if (!value) {
            NP_TRY(add_operand(writer, token, &inputs[input_count++]));
        } else if (first_input_opset &&
                   writer->opset >= strtol(first_input_opset + 1, nullptr, 10)) {
            NP_TRY(add_tensor(writer, "i", value + 1, &inputs[input_count++]));
        } else if (np_has_prefix_ignore_case(token, "outputs=")) {
            output_count = strtoul(value + 1, nullptr, 10);
        } else {
            attributes[attribute_count++] = token;
        }
    }
    NP_TRY(add_node(writer, op_type, index, inputs, input_count, output_count));
    for (size_t i = 0; i < attribute_count; i++) {
        NP_TRY(set_attribute(writer, attributes[i]));
    }
    return NNPAR_OK;
}

nnpar_status np_build_template_feed(nnpar_context *ctx, const char *statements, int64_t opset,
                                    nnpar_feed **out)
{
    NP_CLEANUP(clear_writer)
    graph_writer writer = {ctx, .opset = opset,
                           .random_state =
                               np_hash_bytes(NP_HASH_SEED, statements, strlen(statements))};
    NP_AUTO(graph) *graph = nullptr;
    char *rest;
    NP_TRY(nnpar_builder_new(ctx, "g", opset, &writer.builder));
    NP_ALLOCATED(ctx, rest, np_arena_copy_string(ctx, &writer.arena, statements));
    for (size_t index = 0; rest; index++) {
        char *statement = strsep(&rest, ";");
        writer.remaining_statements = rest;
        NP_TRY(add_statement(&writer, statement, index));
    }
    NP_TRY(nnpar_builder_finish(ctx, writer.builder, &graph));
    NP_TRY(nnpar_feed_new(ctx, graph, out));
    for (size_t i = 0; i < writer.inputs.count; i++) {
        (*out)->tensors[graph->inputs[i]->index] = nnpar_tensor_retain(writer.inputs.items[i]);
    }
    return NNPAR_OK;
}
