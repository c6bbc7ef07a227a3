/* Parses the deny list of a check and formats its suggested commands. */
#include "analysis/dynamic.h"
#include "core/command.h"
#include "graph/name_lookup.h"
#include "jobs/convert/check.h"

#include <string.h>

static nnpar_status add_path_arguments(nnpar_assessment *assessment, np_command *command)
{
    nnpar_context *ctx = command->text.ctx;
    const char *model_path = np_get_model_file(assessment);
    const char *path = model_path ? model_path : NP_DEFAULT_MODEL_FILE;
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *name = assessment->profile->header[NP_KEY_NAME];
    size_t length = strlen(base) - (np_ends_with(base, ".onnx") ? strlen(".onnx") : 0);
    const char *output;
    NP_ALLOCATED(ctx, output,
                 np_arena_format(ctx, &assessment->inspection.arena, "%.*s.%s.onnx", (int)length,
                                 base, strpbrk(name, "/ ") ? "target" : name));
    np_command_add(command, NNPAR_ARGUMENT_PATH, path);
    np_command_add_option(command, "-o", NNPAR_ARGUMENT_NEW_PATH, output);
    np_command_add_option(command, "--target", NNPAR_ARGUMENT_PATH, assessment->profile->target);
    return NNPAR_OK;
}

static nnpar_status add_arguments(nnpar_assessment *assessment, const np_partition *part,
                                  np_command *command)
{
    nnpar_context *ctx = command->text.ctx;
    const nnpar_graph *graph = assessment->inspection.analysis.graph;
    NP_TRY(add_path_arguments(assessment, command));
    for (size_t i = 0; i < graph->input_count; i++) {
        if (assessment->shapes[i].rank > 0) {
            const char *value;
            NP_ALLOCATED(ctx, value,
                         np_arena_format(ctx, &assessment->inspection.arena, "%s=%s",
                                         graph->inputs[i]->name,
                                         NP_SHAPE_TEXT(&assessment->shapes[i])));
            np_command_add_option(command, "--shape", NNPAR_ARGUMENT_VALUE, value);
        }
    }
    for (size_t i = 0; i < part->start_count; i++) {
        if (i == 0) {
            np_command_add(command, NNPAR_ARGUMENT_OPTION, "--start");
        }
        np_command_add(command, NNPAR_ARGUMENT_VALUE, part->starts[i]->name);
    }
    for (size_t i = 0; i < part->end_count; i++) {
        if (i == 0) {
            np_command_add(command, NNPAR_ARGUMENT_OPTION, "--end");
        }
        np_command_add(command, NNPAR_ARGUMENT_VALUE, np_get_cut_output_name(graph, part->ends[i]));
    }
    return NNPAR_OK;
}

nnpar_status np_format_convert_command(nnpar_context *ctx, nnpar_assessment *assessment,
                                       const np_partition *part, const char **out)
{
    np_command command = np_command_begin(ctx, "convert");
    char *line = nullptr;
    nnpar_status added = add_arguments(assessment, part, &command);
    nnpar_status finished = np_command_finish(&command, &line);
    *out = line ? np_arena_copy_string(ctx, &assessment->inspection.arena, line) : nullptr;
    np_free(line);
    NP_TRY(added);
    NP_TRY(finished);
    return *out ? NNPAR_OK : np_get_allocation_status(ctx);
}

static bool mark_matching_nodes(const nnpar_graph *graph, const char *name, bool *denied)
{
    bool has_match = false;
    for (size_t n = 0; n < graph->node_count; n++) {
        const nnpar_node *node = graph->nodes[n];
        const nnpar_value *first_output = np_node_get_first_output(node);
        if (strcmp(node->op_type, name) == 0 || strcmp(np_node_get_label(node), name) == 0 ||
            (first_output && strcmp(first_output->name, name) == 0)) {
            denied[n] = true;
            has_match = true;
        }
    }
    return has_match;
}

static nnpar_status apply_deny_entry(nnpar_context *ctx, const nnpar_graph *graph, const char *name,
                                     np_warnings *warnings, bool *denied)
{
    if (mark_matching_nodes(graph, name, denied)) {
        return NNPAR_OK;
    }
    if (np_find_op("", name)) {
        return np_warn(ctx, warnings,
                       "the deny list contains operator %s, but the model has no such node", name);
    }
    np_suggestions suggestions = {.query = name};
    for (size_t n = 0; n < graph->node_count; n++) {
        np_add_suggestion(&suggestions, np_node_get_label(graph->nodes[n]));
    }
    for (size_t i = 0; np_get_op_by_index(i); i++) {
        np_add_suggestion(&suggestions, np_get_op_by_index(i)->type);
    }
    np_text text = {.ctx = ctx};
    np_text_printf(&text, "deny list entry '%s' is neither an operator type nor a node name", name);
    np_text_append_suggestions(&text, &suggestions);
    return np_text_fail(&text, NNPAR_INVALID_ARGUMENT);
}

/* Accepts comma-separated lists, the format of TIDL's apply_deny_list option. */
static nnpar_status apply_deny_list(nnpar_context *ctx, const nnpar_graph *graph, const char *list,
                                    np_warnings *warnings, bool *denied)
{
    for (list += strspn(list, ", "); *list; list += strspn(list, ", ")) {
        char name[NP_MESSAGE_SIZE];
        size_t length = strcspn(list, ",");
        np_format(name, sizeof name, "%.*s", (int)NP_MIN(length, sizeof name), list);
        NP_TRY(apply_deny_entry(ctx, graph, name, warnings, denied));
        list += length;
    }
    return NNPAR_OK;
}

nnpar_status np_mark_denied_nodes(nnpar_context *ctx, const nnpar_graph *graph,
                                  const nnpar_check_options *options, np_warnings *warnings,
                                  bool *denied)
{
    for (size_t i = 0; i < options->denied_count; i++) {
        NP_REQUIRE(ctx, options->denied && options->denied[i]);
        if (!mark_matching_nodes(graph, options->denied[i], denied)) {
            NP_TRY(apply_deny_list(ctx, graph, options->denied[i], warnings, denied));
        }
    }
    return NNPAR_OK;
}
