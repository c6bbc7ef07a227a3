/* Defines the internal representation of nnpar_assessment. */
#ifndef NP_JOBS_CONVERT_CHECK_H
#define NP_JOBS_CONVERT_CHECK_H

#include "targets/partition.h"
#include "targets/rule_check.h"

/* The mechanism by which the suggested command removes a rule violation. */
typedef enum np_remedy {
    NP_NO_REMEDY,
    NP_BY_REWRITE, /* this and the next two use nnpar_assessment.command */
    NP_BY_SHAPE,
    NP_BY_CUT,
    NP_BY_SMALLER_CUT
} np_remedy;

typedef struct np_hazard {
    nnpar_hazard public_hazard;
    const np_rule *rule;
    np_remedy remedy;
} np_hazard;

struct nnpar_assessment {
    nnpar_profile *profile;
    np_inspection inspection; /* of the unmodified model; its arena owns the other arrays */
    np_hazard *hazards;       /* one per violation in that inspection */
    size_t severity_counts[NNPAR_SEVERITY_ERROR + 1];
    np_shape *shapes; /* --shape value per input; unknown rank if there is none */
    np_partition partition;
    size_t layer_count; /* nodes that remain after constant folding */
    size_t host_count;
    const char *command; /* NULL if no conversion is suggested */
    np_warnings warnings;
};

#define NP_DEFAULT_MODEL_FILE "model.onnx"

/* Returns NULL for an in-memory or derived model; commands then use NP_DEFAULT_MODEL_FILE. */
static inline const char *np_get_model_file(const nnpar_assessment *assessment)
{
    const nnpar_graph *graph = assessment->inspection.analysis.graph;
    return graph->source ? nullptr : graph->model.path;
}

/* Formats the `convert` command that extracts `part`. The assessment owns `*out`. */
nnpar_status np_format_convert_command(nnpar_context *ctx, nnpar_assessment *assessment,
                                       const np_partition *part, const char **out);

/* Marks the nodes whose name or operator type is in `options->denied`. */
nnpar_status np_mark_denied_nodes(nnpar_context *ctx, const nnpar_graph *graph,
                                  const nnpar_check_options *options, np_warnings *warnings,
                                  bool *denied);

#endif
