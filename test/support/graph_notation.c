/* Parses the text notation for test graphs. */
#include "graph_notation.h"

#include "core/random.h"
#include "core/tensor.h"

#include <ctype.h>
#include <stdlib.h>

constexpr size_t MAX_TEXT_LENGTH = 2048;
constexpr size_t MAX_TOKENS = 16;

typedef struct {
    nnpar_context *ctx;
    nnpar_builder *builder;
    char *tokens[MAX_TOKENS];
    size_t count;
    uint64_t seed;
} statement;

typedef struct {
    size_t count;
    int64_t ints[NNPAR_MAX_RANK];
    float floats[NNPAR_MAX_RANK];
} number_list;

nnpar_tensor *make_random_tensor(nnpar_context *ctx, size_t rank, const int64_t *dims,
                                 uint64_t seed)
{
    nnpar_tensor *tensor = make_float_tensor(ctx, rank, dims, nullptr);
    for (size_t i = 0; i < tensor->count; i++) {
        ((float *)tensor->data)[i] = (float)(2 * np_draw_uniform(&seed) - 1);
    }
    return tensor;
}

static size_t split_tokens(char *text, const char *separator, char **tokens)
{
    size_t count = 0;
    char *rest;
    for (char *token = strtok_r(text, separator, &rest); token && count < MAX_TOKENS;
         token = strtok_r(nullptr, separator, &rest)) {
        tokens[count++] = token;
    }
    return count;
}

static number_list parse_numbers(char *text)
{
    char *tokens[MAX_TOKENS];
    number_list parsed = {split_tokens(text, ",", tokens)};
    for (size_t i = 0; i < parsed.count; i++) {
        parsed.floats[i] = strtof(tokens[i], nullptr);
        parsed.ints[i] = (int64_t)parsed.floats[i];
    }
    return parsed;
}

static nnpar_status set_attribute(const statement *s, char *value)
{
    const char *name = strsep(&value, "=");
    if (isalpha((unsigned char)value[0])) {
        return nnpar_builder_set_string(s->ctx, s->builder, name, value);
    }
    bool is_float = strchr(value, '.');
    bool is_list = strchr(value, ',');
    number_list parsed = parse_numbers(value);
    if (is_list) {
        return nnpar_builder_set_ints(s->ctx, s->builder, name, parsed.ints, parsed.count);
    }
    return is_float ? nnpar_builder_set_float(s->ctx, s->builder, name, parsed.floats[0])
                    : nnpar_builder_set_int(s->ctx, s->builder, name, parsed.ints[0]);
}

static nnpar_status add_node(const statement *s)
{
    char *outputs[MAX_TOKENS] = {0};
    const char *inputs[MAX_TOKENS];
    size_t output_count = split_tokens(s->tokens[0], ",", outputs);
    size_t index = 2;
    for (; index < s->count && !strchr(s->tokens[index], '='); index++) {
        inputs[index - 2] = strcmp(s->tokens[index], "_") == 0 ? nullptr : s->tokens[index];
    }
    NP_TRY(nnpar_builder_add_node(s->ctx, s->builder, s->tokens[1], outputs[0], inputs, index - 2,
                                  (const char *const *)outputs, output_count));
    for (; index < s->count; index++) {
        NP_TRY(set_attribute(s, s->tokens[index]));
    }
    return NNPAR_OK;
}

static nnpar_tensor *make_random_weights(const statement *s, const number_list *dims)
{
    nnpar_tensor *tensor = make_random_tensor(s->ctx, dims->count, dims->ints, s->seed);
    for (size_t i = 0; i < tensor->count; i++) {
        size_t token = 3 + i * (size_t)dims->ints[0] / tensor->count;
        ((float *)tensor->data)[i] *= token < s->count ? strtof(s->tokens[token], nullptr) : 1;
    }
    return tensor;
}

static nnpar_status add_constant(const statement *s, const number_list *parsed)
{
    const char *kind = s->tokens[1];
    nnpar_tensor *tensor;
    if (strcmp(kind, "noise") == 0) {
        tensor = make_random_weights(s, parsed);
    } else {
        bool is_integer = kind[0] == 'i';
        size_t rank = kind[strlen(kind) - 1] == 's';
        NP_TRY(nnpar_tensor_new(s->ctx, is_integer ? NNPAR_INT64 : NNPAR_FLOAT32, rank,
                                (int64_t[]){(int64_t)parsed->count},
                                is_integer ? (const void *)parsed->ints : parsed->floats, &tensor));
    }
    nnpar_status status = nnpar_builder_add_constant(s->ctx, s->builder, s->tokens[0], tensor);
    nnpar_tensor_free(tensor);
    return status;
}

static nnpar_status add_statement(const statement *s)
{
    if (strcmp(s->tokens[1], "output") == 0) {
        return nnpar_builder_add_output(s->ctx, s->builder, s->tokens[0]);
    }
    if (isupper((unsigned char)s->tokens[1][0])) {
        return add_node(s);
    }
    number_list parsed = parse_numbers(s->tokens[2]);
    if (strcmp(s->tokens[1], "input") == 0) {
        return nnpar_builder_add_input(s->ctx, s->builder, s->tokens[0], NNPAR_FLOAT32,
                                       parsed.count, parsed.ints, nullptr);
    }
    return add_constant(s, &parsed);
}

static void select_alternative(const char *text, bool faulty, char *selected)
{
    bool skipping = false;
    for (; *text; text++) {
        if (strchr("{|}", *text)) {
            skipping = *text == (faulty ? '{' : '|');
        } else if (!skipping) {
            *selected++ = *text;
        }
    }
    *selected = '\0';
}

nnpar_graph *parse_graph_text(nnpar_context *ctx, const char *text, bool faulty)
{
    char selected[MAX_TEXT_LENGTH];
    assert_true(strlen(text) < sizeof selected);
    select_alternative(text, faulty, selected);
    statement s = {ctx};
    assert_succeeds(ctx, nnpar_builder_new(ctx, "noted", 17, &s.builder));
    for (char *rest = selected; rest; s.seed += 1000) {
        s.count = split_tokens(strsep(&rest, ";"), " ", s.tokens);
        assert_succeeds(ctx, s.count < 2 ? NNPAR_OK : add_statement(&s));
    }
    nnpar_graph *graph;
    assert_succeeds(ctx, nnpar_builder_finish(ctx, s.builder, &graph));
    nnpar_builder_free(s.builder);
    return graph;
}
