/* Searches for the opset, fixed shapes, rewrites or cut with which an engine accepts a model. */
#include "jobs/live/rejection.h"

#include "core/cleanup.h"
#include "targets/traits.h"
#include "transform/opset/opset.h"

constexpr size_t max_rewrite_round_count = 16;
constexpr size_t max_rewritten_node_count = 4; /* of the last nodes of a rejected part */
constexpr size_t max_listed_node_count = 6;
/* Far above the rounding of any exact rewrite. */
constexpr double max_rewrite_error = 1e-2;

typedef struct {
    nnpar_context *ctx;
    np_rejection *result;
    np_rejected_graph current;
    bool is_accepted; /* the current graph */
} workaround_search;

static void clear_search(workaround_search *search)
{
    np_clear_rejected_graph(&search->current);
}

void np_clear_rejection(np_rejection *rejection)
{
    nnpar_graph_free(rejection->accepted_graph);
    np_arena_clear(&rejection->arena);
    *rejection = (np_rejection){};
}

bool np_can_try_rewrite(const np_rewrite *rewrite, const char *op_type)
{
    return !rewrite->approximate && np_find_word(rewrite->op_types, op_type) >= 0 &&
           strcmp(rewrite->name, "squeeze-to-host") != 0;
}

static nnpar_status test_plain_model(np_engine *engine, int64_t opset, bool *is_accepted)
{
    nnpar_context *ctx = engine->ctx;
    NP_AUTO(feed) *feed = nullptr;
    NP_AUTO(graph) *graph = nullptr;
    NP_AUTO(builder) *builder = nullptr;
    NP_AUTO(graph) *declared = nullptr;
    NP_TRY(nnpar_builder_new(ctx, "g", opset, &builder));
    NP_TRY(nnpar_builder_add_input(ctx, builder, "x", NNPAR_FLOAT32, 4, (int64_t[]){1, 4, 8, 10},
                                   nullptr));
    NP_TRY(nnpar_builder_add_node(ctx, builder, "Relu", "relu", &(const char *){"x"}, 1,
                                  &(const char *){"y"}, 1));
    NP_TRY(nnpar_builder_add_output(ctx, builder, "y"));
    NP_TRY(nnpar_builder_finish(ctx, builder, &graph));
    NP_TRY(nnpar_pass_cut(ctx, graph,
                          &(nnpar_cut_options){sizeof(nnpar_cut_options),
                                               .ends = &(const char *){"y"}, .end_count = 1},
                          &declared, nullptr));
    NP_TRY(nnpar_feed_new(ctx, declared, &feed));
    NP_TRY(nnpar_feed_synthesize(ctx, feed, 0));
    NP_CLEANUP(np_engine_outputs_clear) np_engine_outputs outputs = {declared};
    nnpar_status status = np_engine_run(engine, feed, &outputs);
    *is_accepted = status == NNPAR_OK;
    return status == NNPAR_CALLBACK_FAILED ? NNPAR_OK : status;
}

/* `*out` is the highest opset up to `opset` in which the engine runs a Relu, or 0. */
static nnpar_status find_accepted_opset(np_engine *engine, int64_t opset, int64_t *out)
{
    bool is_accepted;
    NP_TRY(test_plain_model(engine, opset, &is_accepted));
    *out = is_accepted ? opset : 0;
    if (is_accepted || opset <= NP_MIN_LOWERED_OPSET) {
        return NNPAR_OK;
    }
    NP_TRY(test_plain_model(engine, NP_MIN_LOWERED_OPSET, &is_accepted));
    *out = is_accepted ? NP_MIN_LOWERED_OPSET : 0;
    for (int64_t rejected = opset; *out > 0 && *out + 1 < rejected;) {
        int64_t middle = (*out + rejected) / 2;
        NP_TRY(test_plain_model(engine, middle, &is_accepted));
        *(is_accepted ? out : &rejected) = middle;
    }
    return NNPAR_OK;
}

static nnpar_status require_equal_outputs(nnpar_context *ctx, const np_rejected_graph *before,
                                          const np_rejected_graph *after)
{
    for (size_t i = 0; i < before->analysis.graph->output_count; i++) {
        const nnpar_value *output = before->analysis.graph->outputs[i].value;
        double difference;
        NP_TRY(np_measure_relative_difference(
            ctx, before->reference.values[output->index],
            after->reference.values[after->analysis.graph->outputs[i].value->index], &difference));
        if (difference > max_rewrite_error) {
            return NP_FAIL(ctx, NNPAR_UNSUPPORTED,
                           "a rewrite changed the output '%s' by a relative error of %g",
                           output->name, difference);
        }
    }
    return NNPAR_OK;
}

/* Makes `graph`, which is equivalent to the current one, the current one. */
static nnpar_status adopt_graph(workaround_search *search, const nnpar_graph *graph)
{
    NP_CLEANUP(np_clear_rejected_graph) np_rejected_graph next = {search->current.engine};
    NP_AUTO(feed) *feed = nullptr;
    NP_TRY(nnpar_feed_new(search->ctx, graph, &feed));
    NP_TRY(nnpar_feed_carry(search->ctx, search->current.reference.feed, feed));
    NP_TRY(np_open_rejected_graph(&next, feed));
    NP_TRY(require_equal_outputs(search->ctx, &search->current, &next));
    np_rejected_graph previous = search->current;
    search->current = next;
    next = previous;
    return NNPAR_OK;
}

static nnpar_status record_part(workaround_search *search, const nnpar_graph *original)
{
    np_rejection *result = search->result;
    const nnpar_graph *part = search->current.part;
    NP_ARENA_NEW(search->ctx, &result->arena, result->nodes, part->node_count);
    for (size_t n = 0; n < part->node_count; n++) {
        const char *name = np_node_get_first_output(part->nodes[n])->name;
        const nnpar_value *value = nnpar_graph_find_value(original, name);
        const nnpar_value *current = nnpar_graph_find_value(search->current.analysis.graph, name);
        if (value && value->producer && current && current->producer &&
            np_is_data_dependent_node(&search->current.analysis, current->producer)) {
            result->nodes[result->node_count++] = value->producer;
        }
    }
    return NNPAR_OK;
}

/* Selects the shapes of the fed tensors in `feed`, and lists the dynamic ones in `text`. */
static void select_fed_shapes(const nnpar_feed *source, nnpar_feed *feed, np_text *text)
{
    for (size_t i = 0; i < feed->graph->input_count; i++) {
        const nnpar_value *input = feed->graph->inputs[i];
        const nnpar_tensor *tensor = source->tensors[input->index];
        if (tensor && !np_shape_is_known(&input->declared->shape)) {
            feed->input_shapes[i] = tensor->shape;
            np_text_printf(text, "%s%s=%s", text->length > 0 ? " " : "", input->name,
                           NP_SHAPE_TEXT(&tensor->shape));
        }
    }
}

/* Fixed shapes are kept even if they are not enough, since most rewrites need them. */
static nnpar_status try_folding(workaround_search *search)
{
    nnpar_context *ctx = search->ctx;
    const nnpar_graph *graph = search->current.analysis.graph;
    NP_AUTO(feed) *feed = nullptr;
    NP_AUTO(graph) *fixed = nullptr;
    NP_AUTO(graph) *folded = nullptr;
    NP_AUTO_FREE char *shapes = nullptr;
    np_text text = {ctx};
    NP_TRY(nnpar_feed_new(ctx, graph, &feed));
    select_fed_shapes(search->current.reference.feed, feed, &text);
    NP_TRY(np_text_finish(&text, &shapes));
    NP_TRY(*shapes ? nnpar_pass_set_shapes(ctx, feed, &fixed) : NNPAR_OK);
    NP_TRY(nnpar_pass_fold(ctx, fixed ? fixed : graph, &folded));
    if (fixed || folded->node_count != graph->node_count) {
        NP_TRY(np_test_acceptance(&search->current, folded, &search->is_accepted));
    }
    if (fixed) {
        NP_ALLOCATED(ctx, search->result->shapes,
                     np_arena_copy_string(ctx, &search->result->arena, shapes));
    }
    search->result->is_folded = fixed || search->is_accepted;
    return search->result->is_folded ? adopt_graph(search, folded) : NNPAR_OK;
}

static bool are_attributes_equal(const nnpar_attribute *a, const nnpar_attribute *b)
{
    return b && a->type == b->type && a->count == b->count &&
           (!a->ints || memcmp(a->ints, b->ints, a->count * sizeof *a->ints) == 0) &&
           (!a->strings || a->count != 1 ||
            strcmp((const char *)a->strings->data, (const char *)b->strings->data) == 0);
}

static bool is_similar_node(const nnpar_node *node, const nnpar_node *other)
{
    bool is_similar = strcmp(node->op_type, other->op_type) == 0 &&
                      node->attribute_count == other->attribute_count;
    for (size_t i = 0; is_similar && i < node->attribute_count; i++) {
        is_similar = are_attributes_equal(
            &node->attributes[i], nnpar_node_find_attribute(other, node->attributes[i].name));
    }
    return is_similar;
}

/* Rewrites the nodes that have the operator and attributes of `example`. `*out` is NULL if the
 * rewrite applies to none. */
static nnpar_status rewrite_similar_nodes(nnpar_context *ctx, const nnpar_graph *graph,
                                          const nnpar_node *example, const np_rewrite *rewrite,
                                          nnpar_graph **out)
{
    NP_AUTO_FREE const char **choices = nullptr;
    NP_AUTO_FREE bool *is_rewritten = nullptr;
    NP_AUTO(graph) *rewritten = nullptr;
    NP_NEW(ctx, choices, graph->node_count);
    NP_NEW(ctx, is_rewritten, graph->node_count);
    for (size_t n = 0; n < graph->node_count; n++) {
        choices[n] = is_similar_node(example, graph->nodes[n]) ? rewrite->name : nullptr;
    }
    nnpar_status status = np_pass_rewrite(
        ctx, graph, &(np_rewrite_request){choices, false, is_rewritten}, &rewritten);
    if (status == NNPAR_OK && memchr(is_rewritten, true, graph->node_count)) {
        *out = NP_STEAL(rewritten);
    }
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

/* Tests the rewrite on the rejected part, and if that helps, applies it to the current graph. */
static nnpar_status try_rewrite(workaround_search *search, const nnpar_node *node,
                                const np_rewrite *rewrite, bool *is_applied)
{
    nnpar_context *ctx = search->ctx;
    np_rejection *result = search->result;
    NP_AUTO(graph) *part = nullptr;
    NP_AUTO(graph) *whole = nullptr;
    bool is_part_accepted = false;
    NP_TRY(rewrite_similar_nodes(ctx, search->current.part, node, rewrite, &part));
    NP_TRY(part ? np_test_acceptance(&search->current, part, &is_part_accepted) : NNPAR_OK);
    if (is_part_accepted) {
        NP_TRY(rewrite_similar_nodes(ctx, search->current.analysis.graph, node, rewrite, &whole));
    }
    nnpar_status status = whole ? adopt_graph(search, whole) : NNPAR_UNSUPPORTED;
    *is_applied = status == NNPAR_OK;
    if (!*is_applied) {
        return np_is_local_failure(status) ? NNPAR_OK : status;
    }
    if (!result->rewrites || np_find_word(result->rewrites, rewrite->name) < 0) {
        NP_ALLOCATED(ctx, result->rewrites,
                     np_arena_format(ctx, &result->arena, "%s%s%s",
                                     result->rewrites ? result->rewrites : "",
                                     result->rewrites ? " " : "", rewrite->name));
    }
    return np_test_acceptance(&search->current, whole, &search->is_accepted);
}

static nnpar_status try_rewrites(workaround_search *search, bool *is_applied)
{
    NP_AUTO(graph) *part = np_graph_retain(search->current.part);
    *is_applied = false;
    for (size_t n = 0; n < NP_MIN(part->node_count, max_rewritten_node_count); n++) {
        const nnpar_node *node = part->nodes[part->node_count - 1 - n];
        for (size_t i = 0; !*is_applied && np_get_rewrite(i); i++) {
            if (np_can_try_rewrite(np_get_rewrite(i), node->op_type)) {
                NP_TRY(try_rewrite(search, node, np_get_rewrite(i), is_applied));
            }
        }
    }
    return NNPAR_OK;
}

static nnpar_status record_cut(workaround_search *search)
{
    np_rejection *result = search->result;
    const nnpar_graph *prefix = search->current.accepted_prefix;
    const char **names;
    NP_ARENA_NEW(search->ctx, &result->arena, names, prefix->output_count);
    for (size_t i = 0; i < prefix->output_count; i++) {
        names[i] = prefix->outputs[i].value->name;
    }
    result->accepted_graph = np_graph_retain(prefix);
    result->end_names = names;
    result->end_count = prefix->output_count;
    return NNPAR_OK;
}

static nnpar_status search_workaround(workaround_search *search, const nnpar_graph *original)
{
    NP_TRY(np_find_rejected_part(&search->current));
    NP_TRY(record_part(search, original));
    NP_TRY(try_folding(search));
    for (size_t round = 0; !search->is_accepted; round++) {
        bool is_applied = false;
        NP_TRY(search->current.part ? NNPAR_OK : np_find_rejected_part(&search->current));
        NP_TRY(round < max_rewrite_round_count ? try_rewrites(search, &is_applied) : NNPAR_OK);
        if (!is_applied) {
            return search->current.accepted_prefix ? record_cut(search) : NNPAR_OK;
        }
    }
    return NNPAR_OK;
}

static nnpar_status try_lower_opset(workaround_search *search)
{
    NP_AUTO(graph) *lowered = nullptr;
    NP_TRY(np_lower_opset(search->ctx, search->current.analysis.graph,
                          search->result->accepted_opset, &lowered));
    NP_TRY(adopt_graph(search, lowered));
    return np_test_acceptance(&search->current, lowered, &search->is_accepted);
}

nnpar_status np_diagnose_rejection(np_engine *engine, const nnpar_feed *feed, np_rejection *out)
{
    nnpar_context *ctx = engine->ctx;
    NP_CLEANUP(clear_search) workaround_search search = {ctx, out, {engine}};
    int64_t opset = NP_MAX(nnpar_graph_opset(feed->graph, ""), 7);
    int64_t accepted_opset;
    NP_ALLOCATED(ctx, out->error_message, np_arena_copy_string(ctx, &out->arena, ctx->message));
    NP_TRY(find_accepted_opset(engine, opset, &accepted_opset));
    out->rejects_every_model = accepted_opset == 0;
    if (out->rejects_every_model) {
        return NNPAR_OK;
    }
    NP_TRY(np_open_rejected_graph(&search.current, feed));
    if (accepted_opset < opset) {
        out->accepted_opset = accepted_opset;
        nnpar_status status = try_lower_opset(&search);
        if (status != NNPAR_OK) {
            return np_is_local_failure(status) ? NNPAR_OK : status;
        }
    }
    NP_TRY(search.is_accepted ? NNPAR_OK : search_workaround(&search, feed->graph));
    if (search.is_accepted) {
        out->accepted_graph = np_graph_retain(search.current.analysis.graph);
    }
    return NNPAR_OK;
}

static void append_part(np_text *text, const np_rejection *rejection)
{
    size_t count = rejection->node_count;
    np_text_printf(text, "The smallest part that it rejects has %zu node%s:", count,
                   np_get_plural_suffix(count));
    size_t first = count - NP_MIN(count, max_listed_node_count);
    for (size_t i = first; i < count; i++) {
        np_text_printf(text, "%s", i > first ? ", " : first > 0 ? " ..., " : " ");
        np_text_append_name(text, np_node_get_label(rejection->nodes[i]), 0);
        np_text_printf(text, " (");
        np_text_append_name(text, rejection->nodes[i]->op_type, 0);
        np_text_printf(text, ")");
    }
    np_text_printf(text, ".\n");
}

void np_text_append_rejection(np_text *text, const np_rejection *rejection)
{
    if (rejection->node_count > 0) {
        append_part(text, rejection);
    }
    if (!rejection->accepted_graph) {
        if (rejection->accepted_opset > 0) {
            np_text_printf(
                text, "It accepts no opset above %lld, and no change makes it accept the model.\n",
                (long long)rejection->accepted_opset);
        } else {
            np_text_printf(text, "No fixed shape, rewrite or cut makes it accept the model.\n");
        }
        return;
    }
    np_text_printf(text,
                   "It accepts the model after these changes; its values were not compared:\n");
    if (rejection->accepted_opset > 0) {
        np_text_printf(text, "  opset %lld (convert --opset)\n",
                       (long long)rejection->accepted_opset);
    }
    if (rejection->shapes) {
        np_text_printf(text, "  fixed shapes (convert --shape): ");
        np_text_append_name(text, rejection->shapes, 0);
        np_text_printf(text, "\n");
    }
    np_text_printf(text, "%s", rejection->is_folded ? "  folded constants (convert --fold)\n" : "");
    if (rejection->rewrites) {
        np_text_printf(text, "  rewrites: %s\n", rejection->rewrites);
    }
    for (size_t i = 0; i < rejection->end_count; i++) {
        np_text_printf(text, "%s", i == 0 ? "  a cut (convert --end): " : " ");
        np_text_append_name(text, rejection->end_names[i], 0);
    }
    np_text_printf(text, "%s", rejection->end_count > 0 ? "\n" : "");
}
