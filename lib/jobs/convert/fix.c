/* Maps proven causes to rewrites and applies them to the affected nodes. */
#include "jobs/convert/fix.h"

#include "core/cleanup.h"
#include "faults/host/host_faults.h"
#include "faults/input_transform_record.h"
#include "transform/edit/declare_io.h"
#include "transform/rewrites/input_fix.h"
#include "transform/rewrites/rewrite.h"

#include <string.h>

/* Node features that an engine may implement incorrectly, from the rarest to the most common. */
enum {
    OUTPUT_PADDING = 1,
    AUTO_PAD = 2,
    CEIL_MODE = 4,
    DILATED = 8,
    ASYMMETRIC_PADS = 16,
    PADS = 32,
    BIAS = 64,
    PADDING = OUTPUT_PADDING | AUTO_PAD | ASYMMETRIC_PADS | PADS
};

/* A node is affected if it has the faulty node's operator, the same value of `matching_attribute`,
 * and at least one of the faulty node's `traits` (if it has any). */
typedef struct {
    np_cause_kind causes[3]; /* padded with NP_CAUSE_UNEXPLAINED */
    const char *types;
    const char *rewrites; /* ordered by increasing dependence on the faulty operator */
    unsigned traits;
    const char *matching_attribute;
} workaround;

#define POOLS "MaxPool AveragePool"
#define RESIZES "Resize Upsample"
#define BATCH_NORM_REWRITES "batch-norm-folded batch-norm-as-arithmetic"
/* These replace an operator by others, so they avoid any fault of its implementation. */
#define DATA_MOVEMENT_REPLACEMENTS                                                      \
    "blocks-as-reshape gather-as-slices tile-as-concat expand-as-concat pad-as-concat " \
    "resize-slices resize-matmul"
#define ACTIVATION_REPLACEMENTS "activation-decomposed softmax-decomposed"

static const workaround workarounds[] = {
    {{NP_CAUSE_RESIZE_COORDINATES, NP_CAUSE_RESIZE_MODE},
     RESIZES,
     "resize-slices resize-matmul resize-conv resize-nearest-approximation",
     0,
     "mode"},
    {{NP_CAUSE_RESIZE_SPLIT},
     RESIZES,
     "resize-steps resize-conv resize-slices resize-matmul",
     0,
     "mode"},
    {{NP_CAUSE_CONV_PADDING}, "Conv", "conv-explicit-pad", PADDING},
    {{NP_CAUSE_CONV_PADDING}, "ConvTranspose", "conv-explicit-pad deconv-as-conv", PADDING},
    {{NP_CAUSE_CONV_KERNEL_ORDER}, "Conv", "conv-pointwise"},
    {{NP_CAUSE_CONV_DILATION}, "Conv", "conv-undilated conv-pointwise", DILATED},
    {{NP_CAUSE_CONV_KERNEL_ORDER, NP_CAUSE_CONV_WEIGHTS}, "ConvTranspose", "deconv-as-conv"},
    {{NP_CAUSE_CONV_DILATION}, "ConvTranspose", "conv-undilated", DILATED},
    {{NP_CAUSE_CONV_BIAS}, "Conv ConvTranspose Gemm", "conv-separate-bias", BIAS},
    {{NP_CAUSE_POOL_PADDING}, POOLS, "pool-explicit-pad pool-slices", PADDING | CEIL_MODE},
    {{NP_CAUSE_POOL_WINDOW}, POOLS, "pool-explicit-pad pool-slices", CEIL_MODE | DILATED},
    {{NP_CAUSE_PAD_MODE}, "Pad", "pad-as-concat", 0, "mode"},
    {{NP_CAUSE_SOFTMAX_AXIS}, nullptr, "softmax-decomposed softmax-last-axis"},
    {{NP_CAUSE_REDUCE_AXIS}, nullptr, "reduce-as-pool reduce-as-matmul reduce-moved-axis"},
    {{NP_CAUSE_GATHER_SHIFT}, nullptr, "roll-as-slices gather-as-slices"},
    {{NP_CAUSE_RESHAPE_LAYOUT}, nullptr, "flatten-explicit-order"},
    {{NP_CAUSE_GEMM_TRANSPOSE}, nullptr, "gemm-plain-weights gemm-as-conv"},
    {{NP_CAUSE_DEPTH_TO_SPACE_MODE},
     nullptr,
     "depth-to-space-other-mode blocks-as-reshape",
     0,
     "mode"},
    {{NP_CAUSE_TILE_ORDER}, nullptr, "tile-as-concat expand-as-concat"},
    {{NP_CAUSE_ACTIVATION_MISSING, NP_CAUSE_ACTIVATION_PARAMETER, NP_CAUSE_ACTIVATION_FUNCTION},
     nullptr,
     ACTIVATION_REPLACEMENTS},
    {{NP_CAUSE_CONV_BIAS, NP_CAUSE_CONV_WEIGHTS, NP_CAUSE_TENSOR_AFFINE},
     nullptr,
     BATCH_NORM_REWRITES},
    {{NP_CAUSE_CONV_TILE_BOUNDARY}, "Conv", "conv-pointwise"},
    {{NP_CAUSE_TENSOR_PERMUTATION},
     "DepthToSpace SpaceToDepth Gather Tile",
     DATA_MOVEMENT_REPLACEMENTS},
    {{NP_CAUSE_NODE_OPERATOR, NP_CAUSE_NODE_ATTRIBUTE},
     nullptr,
     DATA_MOVEMENT_REPLACEMENTS
     " " ACTIVATION_REPLACEMENTS " " BATCH_NORM_REWRITES
     " pool-slices reduce-as-matmul reduce-as-pool gemm-as-conv deconv-as-conv"},
};

/* A row with NULL `types` matches the operator types of its rewrites. */
static bool has_op_type(const workaround *row, const char *op_type)
{
    if (row->types) {
        return np_find_word(row->types, op_type) >= 0;
    }
    const np_rewrite *rewrite;
    for (size_t i = 0; (rewrite = np_get_rewrite(i)) != nullptr; i++) {
        if (np_find_word(row->rewrites, rewrite->name) >= 0 &&
            np_find_word(rewrite->op_types, op_type) >= 0) {
            break;
        }
    }
    return rewrite != nullptr;
}

static bool has_cause(const workaround *row, np_cause_kind kind)
{
    for (size_t i = 0; i < NP_COUNT(row->causes) && row->causes[i] != NP_CAUSE_UNEXPLAINED; i++) {
        if (row->causes[i] == kind) {
            return true;
        }
    }
    return false;
}

/* No rewrite is certain to help if the fault may be the host's; only a runner can test one. */
static const workaround *find_workaround(const char *cause, const nnpar_node *node)
{
    np_cause_kind kind = np_find_cause_kind(cause);
    for (size_t i = 0; i < NP_COUNT(workarounds) && !np_may_be_host_fault(kind, node); i++) {
        if (has_cause(&workarounds[i], kind) && has_op_type(&workarounds[i], node->op_type)) {
            return &workarounds[i];
        }
    }
    return nullptr;
}

/* The other faults of an input lose information or depend on the application, so no model can
 * compensate for them. */
static bool is_compensable_input_cause(const char *cause)
{
    np_cause_kind kind = np_find_cause_kind(cause);
    return kind == NP_CAUSE_INPUT_CHANNEL_ORDER || kind == NP_CAUSE_INPUT_LAYOUT ||
           kind == NP_CAUSE_INPUT_NORMALIZATION;
}

int nnpar_cause_has_fix(const char *cause, const nnpar_node *node)
{
    return cause &&
           (node ? find_workaround(cause, node) != nullptr : is_compensable_input_cause(cause));
}

static bool has_non_default_ints(const nnpar_node *node, const char *name, int64_t default_value)
{
    const nnpar_attribute *list = nnpar_node_find_attribute(node, name);
    for (size_t i = 0; list && list->ints && i < list->count; i++) {
        if (list->ints[i] != default_value) {
            return true;
        }
    }
    return false;
}

static const char *get_string_attribute(const nnpar_node *node, const char *name)
{
    const nnpar_attribute *text = nnpar_node_find_attribute(node, name);
    return text && text->strings && text->count == 1 ? (const char *)text->strings->data : nullptr;
}

static unsigned get_padding_traits(const nnpar_node *node)
{
    const char *rule = get_string_attribute(node, "auto_pad");
    if ((rule && strncmp(rule, "SAME", 4) == 0) ||
        nnpar_node_find_attribute(node, "output_shape")) {
        return AUTO_PAD | ASYMMETRIC_PADS | PADS;
    }
    if (!has_non_default_ints(node, "pads", 0)) {
        return 0;
    }
    const nnpar_attribute *pads = nnpar_node_find_attribute(node, "pads");
    return has_non_default_ints(node, "pads", pads->ints[0]) ? ASYMMETRIC_PADS | PADS : PADS;
}

static unsigned get_node_traits(const nnpar_node *node)
{
    return get_padding_traits(node) |
           (has_non_default_ints(node, "output_padding", 0) ? OUTPUT_PADDING : 0) |
           (has_non_default_ints(node, "ceil_mode", 0) ? CEIL_MODE : 0) |
           (has_non_default_ints(node, "dilations", 1) ? DILATED : 0) |
           (nnpar_node_input(node, 2) ? BIAS : 0);
}

/* An omitted attribute may default to the same value, so it counts as a match. */
static bool is_affected_node(const workaround *row, const nnpar_node *faulty_node,
                             const nnpar_node *node)
{
    const char *faulty_setting = row->matching_attribute
                                     ? get_string_attribute(faulty_node, row->matching_attribute)
                                     : nullptr;
    const char *node_setting =
        row->matching_attribute ? get_string_attribute(node, row->matching_attribute) : nullptr;
    unsigned traits = get_node_traits(faulty_node) & row->traits;
    return np_node_is_op_in_any_layout(node, faulty_node->op_type) &&
           (!faulty_setting || !node_setting || strcmp(faulty_setting, node_setting) == 0) &&
           (traits == 0 || (traits & get_node_traits(node)) != 0);
}

/* Searches the source graphs too, because a pass may have removed the value. */
static const nnpar_value *find_value_in_lineage(const nnpar_graph *graph, const char *name)
{
    const nnpar_value *value = nullptr;
    for (; graph && !value; graph = graph->source) {
        value = nnpar_graph_find_value(graph, name);
    }
    return value;
}

typedef struct {
    nnpar_context *ctx;
    bool allows_approximate;
    nnpar_graph *graph; /* with the fixes applied so far */
    size_t applied_count;
    np_text reasons; /* why faulty nodes were not rewritten */
} fixer;

static void replace_graph(fixer *state, nnpar_graph *next)
{
    nnpar_graph_free(state->graph);
    state->graph = next;
}

static nnpar_status record_unsupported_fix(fixer *state, const nnpar_fix *fix,
                                           const nnpar_node *faulty_node)
{
    np_rewriter rw;
    nnpar_graph *next;
    np_rewriter_begin(state->ctx, state->graph, &rw);
    np_copy_all_nodes(&rw);
    bool is_known = strcmp(np_get_cause_name(np_find_cause_kind(fix->cause)), fix->cause) == 0;
    np_add_note(&rw, NNPAR_NOTE_LEFT, nullptr, "no exact rewrite avoids %s%s at '%s' (%s)",
                is_known ? "" : "the unknown cause ", fix->cause, fix->output,
                faulty_node ? faulty_node->op_type : "an input; correct the application");
    NP_TRY(np_rewriter_finish(&rw, &next));
    replace_graph(state, next);
    np_text_printf(&state->reasons, "\n  ");
    np_text_append_name(&state->reasons, next->notes[0].text, 0);
    return NNPAR_OK;
}

/* Counts the fix as applied, or records why the faulty node was not rewritten. */
static void record_fix_result(fixer *state, const nnpar_fix *fix, const nnpar_node *faulty_node)
{
    size_t change_count = 0;
    for (size_t i = 0; i < state->graph->note_count; i++) {
        const nnpar_note *note = &state->graph->notes[i];
        if (note->kind == NNPAR_NOTE_LEFT && note->node == faulty_node) {
            char line[NP_MESSAGE_SIZE];
            np_format(line, sizeof line, "%s at node %s (%s): %s", fix->cause,
                      np_node_get_label(faulty_node), faulty_node->op_type, note->text);
            np_text_printf(&state->reasons, "\n  ");
            np_text_append_name(&state->reasons, line, 0);
            return;
        }
        change_count += note->kind == NNPAR_NOTE_CHANGE;
    }
    state->applied_count += change_count > 0;
}

static nnpar_status apply_workaround(fixer *state, const nnpar_fix *fix,
                                     const nnpar_node *faulty_node, const workaround *row)
{
    NP_AUTO_FREE const char **choices = nullptr;
    NP_NEW(state->ctx, choices, state->graph->node_count + 1);
    for (size_t n = 0; n < state->graph->node_count; n++) {
        choices[n] =
            is_affected_node(row, faulty_node, state->graph->nodes[n]) ? row->rewrites : nullptr;
    }
    const nnpar_value *current_value = nnpar_graph_find_value(state->graph, fix->output);
    nnpar_graph *next;
    NP_TRY(np_pass_rewrite(state->ctx, state->graph,
                           &(np_rewrite_request){choices, state->allows_approximate}, &next));
    replace_graph(state, next);
    record_fix_result(state, fix,
                      current_value && current_value->producer ? current_value->producer
                                                               : faulty_node);
    return NNPAR_OK;
}

static bool is_matching_record(const np_io_record *record, const nnpar_fix *fix)
{
    bool is_equal = strcmp(record->keyword, fix->cause) == 0 && record->count == fix->number_count;
    for (size_t i = 0; is_equal && i < record->count; i++) {
        is_equal = record->parameters[i] == fix->numbers[i];
    }
    return is_equal;
}

/* A cause at an input is relative to the transform that the compared model compensated. Fails if
 * the graph has neither that transform nor, on top of it, this fix. */
static nnpar_status detect_applied_fix(const fixer *state, const nnpar_fix *fix, bool *is_applied)
{
    const char *current = np_find_io_records(state->graph, fix->output);
    const char *compared = fix->compared_transform;
    *is_applied = false;
    for (const char *records = current; *records; records = np_skip_io_record(records)) {
        np_io_record record;
        NP_TRY(np_parse_io_record(state->ctx, records, &record));
        *is_applied |= is_matching_record(&record, fix) &&
                       (!compared || strcmp(np_skip_io_record(records), compared) == 0);
    }
    if (*is_applied || !compared || strcmp(current, compared) == 0) {
        return NNPAR_OK;
    }
    return NP_FAIL(state->ctx, NNPAR_INVALID_ARGUMENT,
                   "the fix for %s at '%s' is for a model that compensates the input transform "
                   "'%s', but this model compensates '%s'; compare this model again",
                   fix->cause, fix->output, *compared ? compared : "none",
                   *current ? current : "none");
}

static nnpar_status skip_applied_fix(const fixer *state, const nnpar_fix *fix, nnpar_graph **out)
{
    np_rewriter rw;
    np_rewriter_begin(state->ctx, state->graph, &rw);
    np_copy_all_nodes(&rw);
    np_add_note(&rw, NNPAR_NOTE_LEFT, nullptr,
                "the model already compensates %s at the input '%s', so it isn't applied again",
                fix->cause, fix->output);
    return np_rewriter_finish(&rw, out);
}

static nnpar_status reject_undoing_fix(const fixer *state, const nnpar_fix *fix)
{
    const nnpar_value *input = nnpar_graph_find_value(state->graph, fix->output);
    bool is_undoing = false;
    if (input) {
        NP_TRY(np_detect_undone_fix(state->ctx, state->graph, input, fix->cause, fix->numbers,
                                    fix->number_count, &is_undoing));
    }
    return is_undoing ? NP_FAIL(state->ctx, NNPAR_INVALID_ARGUMENT,
                                "the fix for %s at '%s' would undo a fix that the model records; "
                                "restore the target's preprocessing, or deploy the model from "
                                "before that fix",
                                fix->cause, fix->output)
                      : NNPAR_OK;
}

static nnpar_status apply_input_fix(fixer *state, const nnpar_fix *fix)
{
    nnpar_graph *next;
    bool is_applied;
    NP_REQUIRE(state->ctx, fix->numbers || fix->number_count == 0);
    NP_TRY(detect_applied_fix(state, fix, &is_applied));
    NP_TRY(is_applied ? NNPAR_OK : reject_undoing_fix(state, fix));
    NP_TRY(is_applied
               ? skip_applied_fix(state, fix, &next)
               : np_compensate_input_transform(state->ctx, state->graph, fix->output, fix->cause,
                                               fix->numbers, fix->number_count, &next));
    replace_graph(state, next);
    state->applied_count++;
    return NNPAR_OK;
}

/* Returns true if an earlier fix already rewrote the node of fixes[index]. */
static bool is_covered(const nnpar_graph *graph, const nnpar_fix *fixes, size_t index,
                       const workaround *row)
{
    const nnpar_node *node = find_value_in_lineage(graph, fixes[index].output)->producer;
    for (size_t i = 0; i < index; i++) {
        const nnpar_node *earlier = find_value_in_lineage(graph, fixes[i].output)->producer;
        if (earlier && find_workaround(fixes[i].cause, earlier) == row &&
            is_affected_node(row, earlier, node)) {
            return true;
        }
    }
    return false;
}

static nnpar_status apply_fixes(fixer *state, const nnpar_graph *graph, const nnpar_fix *fixes,
                                size_t count)
{
    for (size_t i = 0; i < count; i++) {
        NP_REQUIRE(state->ctx, fixes[i].output && fixes[i].cause);
        const nnpar_value *value = find_value_in_lineage(graph, fixes[i].output);
        if (!value) {
            return NP_FAIL(state->ctx, NNPAR_INVALID_ARGUMENT,
                           "the fix for %s refers to tensor '%s', which is not in the model; "
                           "expected a fix from a comparison of this model",
                           fixes[i].cause, fixes[i].output);
        }
        const nnpar_node *faulty_node = value->producer;
        const workaround *row =
            faulty_node ? find_workaround(fixes[i].cause, faulty_node) : nullptr;
        if (!faulty_node && is_compensable_input_cause(fixes[i].cause) &&
            fixes[i].number_count > 0) {
            NP_TRY(apply_input_fix(state, &fixes[i]));
        } else if (!row) {
            NP_TRY(record_unsupported_fix(state, &fixes[i], faulty_node));
        } else if (!is_covered(graph, fixes, i, row)) {
            NP_TRY(apply_workaround(state, &fixes[i], faulty_node, row));
        }
    }
    if (count > 0 && state->applied_count == 0) {
        np_text text = {.ctx = state->ctx};
        np_text_printf(&text,
                       "no faulty node could be rewritten:%s\nWith a runner, convert tests other "
                       "rewrites on the engine. A faulty layer can run on the host CPU; "
                       "the reduce command writes a reproducer for the vendor",
                       state->reasons.data ? state->reasons.data : "");
        return np_text_fail_lines(&text, NNPAR_UNSUPPORTED);
    }
    return NNPAR_OK;
}

static nnpar_status copy_and_apply_fixes(fixer *state, const nnpar_graph *graph,
                                         const nnpar_fix *const *caller_fixes, size_t count,
                                         np_arena *scratch)
{
    nnpar_fix *fixes;
    NP_ARENA_NEW(state->ctx, scratch, fixes, count);
    for (size_t i = 0; i < count; i++) {
        NP_TRY(np_import_struct(state->ctx, &fixes[i], sizeof *fixes, caller_fixes[i]));
    }
    return apply_fixes(state, graph, fixes, count);
}

nnpar_status np_apply_fixes(nnpar_context *ctx, const nnpar_graph *graph,
                            const nnpar_fix *const *fixes, size_t count, bool allows_approximate,
                            nnpar_graph **out)
{
    fixer state = {ctx, allows_approximate, np_graph_retain(graph), .reasons = {ctx}};
    NP_CLEANUP(np_arena_clear) np_arena scratch = {};
    nnpar_status status = copy_and_apply_fixes(&state, graph, fixes, count, &scratch);
    np_free(state.reasons.data);
    if (status != NNPAR_OK) {
        nnpar_graph_free(state.graph);
        return status;
    }
    *out = state.graph;
    return NNPAR_OK;
}
