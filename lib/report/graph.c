/* Formats a model summary as text or JSON. */
#include "analysis/shift_aggregate.h"
#include "report/report.h"

#include <stdlib.h>
#include <string.h>

constexpr int LINE_WIDTH = 96;

typedef struct {
    const char *op_type;
    size_t count;
} op_frequency;

typedef struct {
    const np_analysis *analysis;
    const nnpar_graph *graph;
    op_frequency *ops; /* sorted by descending count */
    size_t op_count;
    size_t parameter_count;
    size_t shift_aggregates;
} graph_summary;

static int compare_op_frequencies(const void *left, const void *right)
{
    const op_frequency *a = left;
    const op_frequency *b = right;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : strcmp(a->op_type, b->op_type);
}

static nnpar_status count_nodes(np_executor *executor, np_name_table *op_indices,
                                graph_summary *summary)
{
    NP_NEW(executor->ctx, summary->ops, summary->graph->node_count);
    for (size_t i = 0; i < summary->graph->node_count; i++) {
        const nnpar_node *node = summary->graph->nodes[i];
        if (np_name_table_find(op_indices, node->op_type) == NP_NONE) {
            NP_TRY(
                np_name_table_put(executor->ctx, op_indices, node->op_type, summary->op_count++));
        }
        op_frequency *frequency = &summary->ops[np_name_table_find(op_indices, node->op_type)];
        *frequency = (op_frequency){node->op_type, frequency->count + 1};
        np_shift_aggregate match;
        NP_TRY(np_match_shift_aggregate(summary->analysis, executor, node, &match));
        summary->shift_aggregates += match.conv != nullptr;
    }
    qsort(summary->ops, summary->op_count, sizeof *summary->ops, compare_op_frequencies);
    for (size_t i = 0; i < summary->graph->value_count; i++) {
        const nnpar_value *value = summary->graph->values[i];
        const nnpar_tensor *stored = np_node_is_op(value->producer, "Constant")
                                         ? summary->analysis->values[i].value
                                         : value->initializer;
        summary->parameter_count +=
            stored && np_dtype_is(stored->dtype, NP_NUMERIC) ? stored->count : 0;
    }
    return NNPAR_OK;
}

static const char *get_dim_name(const graph_summary *summary, int64_t dim)
{
    return np_dim_get_symbol(dim) != 0 ? summary->analysis->symbol_names[np_dim_get_symbol(dim)]
                                       : nullptr;
}

static void append_type(np_text *text, const graph_summary *summary, const nnpar_value *value)
{
    const np_value_info *info = &summary->analysis->values[value->index];
    np_text_printf(text, "  %-8s %s", nnpar_dtype_name(info->dtype),
                   info->shape.rank <= 0 ? NP_SHAPE_TEXT(&info->shape) : "");
    for (int axis = 0; axis < info->shape.rank; axis++) {
        int64_t dim = info->shape.dims[axis];
        np_text_printf(text, "%s", axis > 0 ? "x" : "");
        if (np_dim_is_known(dim)) {
            np_text_printf(text, "%lld", (long long)dim);
        } else {
            const char *kind = np_dim_is_data_dependent(dim) ? "from data" : "from input";
            np_text_printf(text, "<");
            np_text_append_name(text,
                                get_dim_name(summary, dim) ? get_dim_name(summary, dim) : kind, 0);
            np_text_printf(text, ">");
        }
    }
    np_text_printf(text, "\n");
}

typedef const nnpar_value *io_getter(const nnpar_graph *, size_t);

static void append_graph_io(np_text *text, const graph_summary *summary, const char *title,
                            io_getter *get_io)
{
    size_t width = 0;
    for (size_t i = 0; get_io(summary->graph, i); i++) {
        width = np_fit_column_width(width, get_io(summary->graph, i)->name);
    }
    np_text_printf(text, "%s:\n", title);
    for (size_t i = 0; get_io(summary->graph, i); i++) {
        np_text_printf(text, "  ");
        np_text_append_name(text, get_io(summary->graph, i)->name, width);
        append_type(text, summary, get_io(summary->graph, i));
    }
}

static void append_operators(np_text *text, const graph_summary *summary)
{
    size_t line_start = text->length;
    np_text_printf(text, "Operators:");
    for (size_t i = 0; i < summary->op_count; i++) {
        if (text->length - line_start + strlen(summary->ops[i].op_type) > LINE_WIDTH - 8) {
            line_start = text->length;
            np_text_printf(text, "\n ");
        }
        np_text_printf(text, " %zu ", summary->ops[i].count);
        np_text_append_name(text, summary->ops[i].op_type, 0);
        np_text_printf(text, "%s", i + 1 < summary->op_count ? "," : "");
    }
    np_text_printf(text, "\n");
    if (summary->shift_aggregates > 0) {
        np_text_printf(text, "Shift-aggregate steps (RESA): %zu\n", summary->shift_aggregates);
    }
}

static void append_values(np_text *text, const graph_summary *summary)
{
    size_t op_width = 0;
    size_t name_width = 0;
    for (size_t i = 0; i < summary->op_count; i++) {
        op_width = np_fit_column_width(op_width, summary->ops[i].op_type);
    }
    for (size_t i = 0; i < summary->graph->value_count; i++) {
        name_width = np_fit_column_width(
            name_width, summary->graph->values[i]->producer ? summary->graph->values[i]->name : "");
    }
    np_text_printf(text, "Layers, by the name of their output:\n");
    for (size_t n = 0; n < summary->graph->node_count; n++) {
        const nnpar_node *node = summary->graph->nodes[n];
        for (size_t i = 0; i < node->output_count && !np_node_is_op(node, "Constant"); i++) {
            if (!node->outputs[i]) {
                continue;
            }
            np_text_printf(text, "  ");
            np_text_append_name(text, node->op_type, op_width + 2);
            np_text_append_name(text, node->outputs[i]->name, name_width);
            append_type(text, summary, node->outputs[i]);
        }
    }
}

static bool has_problems(const graph_summary *summary)
{
    for (size_t i = 0; i < summary->graph->node_count; i++) {
        if (summary->analysis->nodes[i].problem) {
            return true;
        }
    }
    return false;
}

static void append_graph(np_text *text, const graph_summary *summary, unsigned flags)
{
    const np_model *model = &summary->graph->model;
    np_text_append_name(text, model->path ? model->path : summary->graph->name, 0);
    np_text_printf(text, ": opset %lld, %zu node%s, %zu parameters",
                   (long long)nnpar_graph_opset(summary->graph, ""), summary->graph->node_count,
                   np_get_plural_suffix(summary->graph->node_count), summary->parameter_count);
    if (model->producer_name && model->producer_name[0]) {
        np_text_printf(text, ", from ");
        np_text_append_name(text, model->producer_name, 0);
        np_text_printf(text, "%s", model->producer_version[0] ? " " : "");
        np_text_append_name(text, model->producer_version, 0);
    }
    np_text_printf(text, "\n");
    append_graph_io(text, summary, "Inputs", nnpar_graph_input);
    append_graph_io(text, summary, "Outputs", nnpar_graph_output);
    append_operators(text, summary);
    if (has_problems(summary)) {
        np_text_append_highlighted(text, flags, NP_RED, "Can't be run:", 0);
        (void)np_append_problems(text, summary->analysis, nullptr);
        np_text_printf(text, "\n");
    }
    if (flags & NNPAR_REPORT_FULL) {
        append_values(text, summary);
    }
}

static void write_value(np_json *json, const graph_summary *summary, const nnpar_value *value)
{
    const np_value_info *info = &summary->analysis->values[value->index];
    np_json_open(json, nullptr, '{');
    np_json_write_string(json, "name", value->name);
    np_json_write_string(json, "dtype", nnpar_dtype_name(info->dtype));
    np_json_write_shape(json, "shape", &info->shape);
    np_json_open(json, "dim_kinds", '[');
    for (int axis = 0; axis < info->shape.rank; axis++) {
        const char *unknown = np_dim_is_data_dependent(info->shape.dims[axis]) ? "data" : "input";
        np_json_write_string(json, nullptr,
                             np_dim_is_known(info->shape.dims[axis]) ? "fixed" : unknown);
    }
    np_json_close(json, ']');
    np_json_open(json, "dim_names", '[');
    for (int axis = 0; axis < info->shape.rank; axis++) {
        np_json_write_string(json, nullptr, get_dim_name(summary, info->shape.dims[axis]));
    }
    np_json_close(json, ']');
    np_json_close(json, '}');
}

static void write_node(np_json *json, const graph_summary *summary, const nnpar_node *node)
{
    np_json_open(json, nullptr, '{');
    np_json_write_string(json, "node", np_node_get_label(node));
    np_json_write_string(json, "op", node->op_type);
    np_json_write_string(json, "domain", nnpar_node_domain(node));
    np_json_open(json, "inputs", '[');
    for (size_t i = 0; i < node->input_count; i++) {
        np_json_write_string(json, nullptr, node->inputs[i] ? node->inputs[i]->name : nullptr);
    }
    np_json_close(json, ']');
    np_json_open(json, "outputs", '[');
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i]) {
            write_value(json, summary, node->outputs[i]);
        }
    }
    np_json_close(json, ']');
    np_json_write_string(json, "problem", summary->analysis->nodes[node->index].problem);
    np_json_close(json, '}');
}

static void write_graph_io(np_json *json, const graph_summary *summary, const char *key,
                           io_getter *get_io)
{
    np_json_open(json, key, '[');
    for (size_t i = 0; get_io(summary->graph, i); i++) {
        write_value(json, summary, get_io(summary->graph, i));
    }
    np_json_close(json, ']');
}

static void write_graph(np_text *text, const graph_summary *summary)
{
    np_json json = np_json_begin(text, "info");
    np_json_write_string(&json, "model", summary->graph->model.path);
    np_json_write_string(&json, "producer", summary->graph->model.producer_name);
    np_json_write_int(&json, "opset", nnpar_graph_opset(summary->graph, ""));
    np_json_write_int(&json, "shift_aggregates", (int64_t)summary->shift_aggregates);
    write_graph_io(&json, summary, "inputs", nnpar_graph_input);
    write_graph_io(&json, summary, "outputs", nnpar_graph_output);
    np_json_open(&json, "nodes", '[');
    for (size_t i = 0; i < summary->graph->node_count; i++) {
        write_node(&json, summary, summary->graph->nodes[i]);
    }
    np_json_close(&json, ']');
    np_json_end(&json);
}

nnpar_status nnpar_report_graph(nnpar_context *ctx, const nnpar_shapes *shapes, unsigned flags,
                                char **out)
{
    NP_BEGIN(ctx, out, shapes);
    NP_TRY(np_check_report_flags(ctx, flags, 0, "a graph"));
    graph_summary summary = {&shapes->analysis, shapes->analysis.graph};
    np_executor executor = {.ctx = ctx};
    np_name_table op_indices = {0};
    np_text text = {.ctx = ctx};
    nnpar_status status = count_nodes(&executor, &op_indices, &summary);
    if (status == NNPAR_OK && flags & NNPAR_REPORT_JSON) {
        write_graph(&text, &summary);
    } else if (status == NNPAR_OK) {
        append_graph(&text, &summary, flags);
    }
    np_name_table_clear(&op_indices);
    np_arena_clear(&executor.arena);
    np_free(summary.ops);
    return status == NNPAR_OK ? np_text_finish(&text, out) : status;
}
