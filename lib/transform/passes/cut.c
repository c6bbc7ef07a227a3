/* Extracts a part of a graph, and builds the remainder model downstream of it. */
#include "graph/name_lookup.h"
#include "transform/edit/declare_io.h"

static constexpr size_t max_listed_names = 24;

/* An insertion-ordered set of values. */
typedef struct {
    const nnpar_value **items;
    size_t count;
    bool *contains; /* indexed by value */
} value_set;

/* The state for building the part or the remainder. */
typedef struct {
    np_rewriter rw;
    np_io_analysis io_analysis;
    value_set starts;
    value_set ends;
    bool *depends_on_input; /* per value */
    bool *is_downstream;    /* per value: depends on one of `starts` */
    bool *is_required;      /* per value */
} partition;

static void add_value(value_set *set, const nnpar_value *value)
{
    if (value && !set->contains[value->index]) {
        set->contains[value->index] = true;
        set->items[set->count++] = value;
    }
}

static bool *allocate_marks(np_rewriter *rw)
{
    return np_rewriter_alloc(rw, rw->source->value_count, sizeof(bool));
}

static bool initialize_set(np_rewriter *rw, value_set *set)
{
    *set = (value_set){np_rewriter_alloc(rw, rw->source->value_count, sizeof *set->items)};
    set->contains = allocate_marks(rw);
    return set->items && set->contains;
}

static const char *format_names(np_rewriter *rw, const value_set *set)
{
    const char *text = "";
    for (size_t i = 0; i < NP_MIN(set->count, max_listed_names); i++) {
        text = np_rewriter_format(rw, "%s%s'%s'", text, i > 0 ? ", " : "", set->items[i]->name);
    }
    return set->count > max_listed_names
               ? np_rewriter_format(rw, "%s and %zu more", text, set->count - max_listed_names)
               : text;
}

/* Returns the constant for a value that depends only on static shapes of the inputs, or NULL. */
static const nnpar_tensor *get_static_shape_value(const partition *p, const nnpar_value *value)
{
    return p->depends_on_input[value->index]
               ? np_get_known_value(&p->io_analysis.inferred.values[value->index])
               : nullptr;
}

static bool is_data(const partition *p, const nnpar_value *value)
{
    return value && p->depends_on_input[value->index] && !get_static_shape_value(p, value);
}

static nnpar_status add_start(partition *p, const char *name)
{
    const nnpar_value *value;
    const nnpar_node *node;
    NP_TRY(np_find_node_or_value(p->rw.ctx, p->rw.source, name, &value, &node));
    if (value && node) {
        np_add_note(&p->rw, NNPAR_NOTE_CHANGE, node,
                    "'%s' is both a node and a tensor, and the part starts at the tensor; to "
                    "include the node, name its inputs",
                    name);
    }
    bool has_data = is_data(p, value);
    add_value(&p->starts, value);
    for (size_t i = 0; !value && i < node->read_count; i++) {
        if (is_data(p, node->inputs[i])) {
            add_value(&p->starts, node->inputs[i]);
            has_data = true;
        }
    }
    return has_data
               ? NNPAR_OK
               : NP_FAIL(p->rw.ctx, NNPAR_INVALID_ARGUMENT,
                         "the start '%s' is constant; expected a tensor that depends on an input",
                         name);
}

static nnpar_status add_end(partition *p, const char *name)
{
    const nnpar_value *value;
    const nnpar_node *node;
    NP_TRY(np_find_node_or_value(p->rw.ctx, p->rw.source, name, &value, &node));
    if (value && (!value->producer || p->starts.contains[value->index])) {
        return NP_FAIL(p->rw.ctx, NNPAR_INVALID_ARGUMENT,
                       "the end '%s' is not computed by the cut model; expected a tensor or node "
                       "downstream of the starts",
                       name);
    }
    add_value(&p->ends, value);
    for (size_t i = 0; !value && i < node->output_count; i++) {
        add_value(&p->ends, node->outputs[i]);
    }
    return NNPAR_OK;
}

static nnpar_status initialize_partition(nnpar_context *ctx, const nnpar_graph *graph,
                                         const nnpar_cut_options *options, partition *p)
{
    np_rewriter *rw = &p->rw;
    np_rewriter_begin(ctx, graph, rw);
    p->depends_on_input = np_find_input_dependent_values(rw);
    p->is_downstream = allocate_marks(rw);
    p->is_required = allocate_marks(rw);
    if (!initialize_set(rw, &p->starts) || !initialize_set(rw, &p->ends) ||
        !np_analyze_io(rw, &p->io_analysis)) {
        return np_rewriter_check(rw, NNPAR_OK) ? np_get_allocation_status(ctx) : rw->status;
    }
    for (size_t i = 0; i < options->start_count; i++) {
        NP_TRY(add_start(p, options->starts[i]));
    }
    for (size_t i = 0; i < options->end_count; i++) {
        NP_TRY(add_end(p, options->ends[i]));
    }
    return rw->status;
}

static void mark_downstream(partition *p, const value_set *roots)
{
    for (size_t i = 0; i < roots->count; i++) {
        p->is_downstream[roots->items[i]->index] = true;
    }
    np_mark_downstream_values(p->rw.source, p->is_downstream);
}

/* Whether the partition must compute `value`. Defines a statically known shape as a constant, since
 * its tensor may be outside the cut. */
static bool must_compute_value(partition *p, const nnpar_value *value)
{
    if (!value || !p->is_required[value->index] || p->starts.contains[value->index]) {
        return false;
    }
    if (p->starts.count > 0 && get_static_shape_value(p, value)) {
        np_define_constant(&p->rw, value->name, get_static_shape_value(p, value));
        return false;
    }
    return true;
}

/* Marks the dependencies of the ends, and collects the data tensors that bypass the cut. */
static void copy_required_nodes(partition *p, value_set *bypassing)
{
    const nnpar_graph *graph = p->rw.source;
    for (size_t i = 0; i < p->ends.count; i++) {
        const nnpar_value *end = p->ends.items[i];
        p->is_required[end->index] = true;
        add_value(bypassing, is_data(p, end) && !p->is_downstream[end->index] ? end : nullptr);
    }
    for (size_t n = graph->node_count; n-- > 0;) {
        const nnpar_node *node = graph->nodes[n];
        bool is_required = false;
        bool inside = false;
        for (size_t i = 0; i < node->output_count; i++) {
            bool computed = must_compute_value(p, node->outputs[i]);
            is_required |= computed;
            inside |= computed && p->is_downstream[node->outputs[i]->index];
        }
        for (size_t i = 0; is_required && i < node->read_count; i++) {
            const nnpar_value *read = node->inputs[i];
            if (read) {
                p->is_required[read->index] = true;
                add_value(bypassing, inside && is_data(p, read) && !p->is_downstream[read->index]
                                         ? read
                                         : nullptr);
            }
        }
    }
    np_copy_all_nodes(&p->rw);
}

/* The inputs are the starts, followed by the model inputs that are still required. */
static void declare_io(partition *p)
{
    np_rewriter *rw = &p->rw;
    for (size_t i = 0; i < rw->source->input_count; i++) {
        add_value(&p->starts, rw->source->inputs[i]);
    }
    rw->input_count = 0;
    rw->output_count = 0;
    for (size_t i = 0; i < p->starts.count; i++) {
        if (p->is_required[p->starts.items[i]->index]) {
            np_declaration declared =
                np_infer_io_declaration(rw, &p->io_analysis, p->starts.items[i]);
            np_add_input(rw, p->starts.items[i]->name, &declared);
        }
    }
    for (size_t i = 0; i < p->ends.count; i++) {
        const nnpar_value *end = p->ends.items[i];
        np_declaration declared =
            end->declared ? *end->declared : np_infer_io_declaration(rw, &p->io_analysis, end);
        np_add_output(rw, end->name, &declared);
    }
    np_record_io_layouts(rw);
}

/* The inputs from index `first` on are required only by tensors that bypass the cut. */
static void note_bypass(partition *p, const char *subject, size_t first, const value_set *bypassing,
                        const char *option_name)
{
    np_rewriter *rw = &p->rw;
    value_set extra;
    value_set inner;
    if (!initialize_set(rw, &extra) || !initialize_set(rw, &inner)) {
        return;
    }
    for (size_t i = first; i < p->starts.count; i++) {
        add_value(&extra, p->is_required[p->starts.items[i]->index] ? p->starts.items[i] : nullptr);
    }
    for (size_t i = bypassing->count; i-- > 0;) {
        add_value(&inner,
                  extra.contains[bypassing->items[i]->index] ? nullptr : bypassing->items[i]);
    }
    if (inner.count > 0) {
        np_add_note(rw, NNPAR_NOTE_LEFT, nullptr,
                    "%s also takes %s, to compute what bypasses the cut: %s; to avoid that, add "
                    "%s to %s",
                    subject, format_names(rw, &extra), format_names(rw, &inner),
                    inner.count > 1 ? "these" : "it", option_name);
    } else if (extra.count > 0) {
        np_add_note(rw, NNPAR_NOTE_LEFT, nullptr, "%s also takes %s", subject,
                    format_names(rw, &extra));
    }
}

/* The default ends are the model outputs that depend on the starts. */
static void add_default_ends(partition *p)
{
    const nnpar_graph *graph = p->rw.source;
    for (size_t i = 0; i < graph->output_count; i++) {
        const nnpar_value *output = graph->outputs[i].value;
        if (p->starts.count == 0 || p->is_downstream[output->index]) {
            add_value(&p->ends, output);
        } else {
            np_add_note(&p->rw, NNPAR_NOTE_PORT, nullptr,
                        "output '%s' is dropped, since it doesn't depend on the starts",
                        output->name);
        }
    }
}

static nnpar_status build_part(partition *p)
{
    size_t named_count = p->starts.count;
    value_set bypassing;
    if (!initialize_set(&p->rw, &bypassing)) {
        return p->rw.status;
    }
    mark_downstream(p, &p->starts);
    if (p->ends.count == 0) {
        add_default_ends(p);
    }
    copy_required_nodes(p, &bypassing);
    for (size_t i = 0; i < named_count; i++) {
        if (!p->is_required[p->starts.items[i]->index]) {
            return NP_FAIL(p->rw.ctx, NNPAR_INVALID_ARGUMENT,
                           "no end depends on the start '%s'; expected a tensor upstream of an "
                           "end, on a path that contains no other start",
                           p->starts.items[i]->name);
        }
    }
    declare_io(p);
    if (named_count > 0) {
        note_bypass(p, "the part", named_count, &bypassing, "--start");
    }
    return NNPAR_OK;
}

/* The remainder starts at the part's ends and, if those are insufficient, at the part's starts. */
static nnpar_status build_remainder(partition *p)
{
    np_rewriter *rw = &p->rw;
    value_set part_starts = p->starts;
    value_set bypassing;
    p->starts = p->ends;
    size_t named_count = p->starts.count;
    if (!initialize_set(rw, &p->ends) || !initialize_set(rw, &bypassing)) {
        return rw->status;
    }
    bool has_remainder = false;
    for (size_t i = 0; i < rw->source->output_count; i++) {
        add_value(&p->ends, rw->source->outputs[i].value);
        has_remainder |= !p->starts.contains[rw->source->outputs[i].value->index];
    }
    if (named_count == 0 || !has_remainder) {
        return NP_FAIL(
            rw->ctx, NNPAR_INVALID_ARGUMENT,
            "the remainder is empty, because the cut model ends at the graph outputs; pass "
            "an earlier end");
    }
    mark_downstream(p, &p->starts);
    for (size_t i = 0; i < part_starts.count; i++) {
        add_value(&p->starts, part_starts.items[i]);
    }
    copy_required_nodes(p, &bypassing);
    declare_io(p);
    note_bypass(p, "the remainder", named_count, &bypassing, "--end");
    return NNPAR_OK;
}

static nnpar_status create_partition(nnpar_context *ctx, const nnpar_graph *graph,
                                     const nnpar_cut_options *options,
                                     nnpar_status (*build)(partition *), nnpar_graph **out)
{
    partition p = {0};
    nnpar_status status = initialize_partition(ctx, graph, options, &p);
    np_rewriter_check(&p.rw, status == NNPAR_OK ? build(&p) : status);
    np_io_analysis_clear(&p.io_analysis);
    return np_prefix_path(ctx, graph->model.path, np_rewriter_finish(&p.rw, out));
}

nnpar_status nnpar_pass_cut(nnpar_context *ctx, const nnpar_graph *graph,
                            const nnpar_cut_options *options, nnpar_graph **part,
                            nnpar_graph **remainder)
{
    if (remainder) {
        *remainder = nullptr;
    }
    NP_BEGIN(ctx, part, graph && options);
    nnpar_cut_options resolved;
    NP_TRY(np_import_struct(ctx, &resolved, sizeof resolved, options));
    NP_REQUIRE(ctx, resolved.starts || resolved.start_count == 0);
    NP_REQUIRE(ctx, resolved.ends || resolved.end_count == 0);
    NP_TRY(create_partition(ctx, graph, &resolved, build_part, part));
    nnpar_status status =
        remainder ? create_partition(ctx, graph, &resolved, build_remainder, remainder) : NNPAR_OK;
    if (status != NNPAR_OK) {
        nnpar_graph_free(*part);
        *part = nullptr;
    }
    return status;
}
