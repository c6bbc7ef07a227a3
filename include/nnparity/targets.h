/*
 * Target profiles, and checking a model against a toolchain's constraints before compiling it.
 *
 * docs/targets.md describes the profile file format. The built-in profiles are based on vendor
 * documentation and user reports. No vendor tool is run.
 *
 * Load a profile, check a feed's graph against it, and read the rule violations, which are borrowed
 * from the assessment. Both objects are immutable, so threads may share them.
 */
#ifndef NNPARITY_TARGETS_H
#define NNPARITY_TARGETS_H

#include <nnparity/feed.h>
#include <nnparity/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_profile nnpar_profile;
typedef struct nnpar_assessment nnpar_assessment;

/* Returns the name of a built-in profile, or NULL if `index` is out of range. */
NNPAR_API const char *nnpar_builtin_profile(size_t index);

/* `target` is the name of a built-in profile, or else the path of a file. */
NNPAR_API nnpar_status nnpar_profile_load(nnpar_context *ctx, const char *target,
                                          nnpar_profile **out);
NNPAR_API void nnpar_profile_free(nnpar_profile *profile);

/* Formats the profile as one file with inheritance resolved. Release with nnpar_memory_free(). */
NNPAR_API nnpar_status nnpar_profile_text(nnpar_context *ctx, const nnpar_profile *profile,
                                          char **out);

typedef struct nnpar_check_options {
    size_t size;
    const char *const *denied; /* operators or nodes to run on the host CPU */
    size_t denied_count;
} nnpar_check_options;

typedef enum nnpar_severity {
    NNPAR_SEVERITY_NOTE = 0,
    NNPAR_SEVERITY_WARNING = 1, /* reported by users, or inferred */
    NNPAR_SEVERITY_ERROR = 2    /* a documented limit */
} nnpar_severity;

typedef struct nnpar_hazard {
    size_t size;
    const char *rule;
    const char *kind; /* such as "unsupported" or "wrong-values" */
    nnpar_severity severity;
    const nnpar_node *node;    /* NULL for an input, and for the whole model */
    const nnpar_value *output; /* the node's first output, or that input; may be NULL */
    const char *message;
    const char *fix;    /* a command line that fixes the violation; NULL if there is none */
    const char *advice; /* may be NULL */
    const char *evidence;
} nnpar_hazard;

/* Checks the feed's graph with the shapes selected in the feed. `options` may be NULL. Rule
 * violations are a result, not a failure. The result does not reference the feed or the profile. */
NNPAR_API nnpar_status nnpar_check(nnpar_context *ctx, const nnpar_feed *feed,
                                   const nnpar_profile *profile, const nnpar_check_options *options,
                                   nnpar_assessment **out);
NNPAR_API void nnpar_assessment_free(nnpar_assessment *assessment);

NNPAR_API size_t nnpar_assessment_error_count(const nnpar_assessment *assessment);

/* Returns the number of partitions of the unmodified model that the target would run. */
NNPAR_API size_t nnpar_assessment_subgraph_count(const nnpar_assessment *assessment);

/* Each list is in graph order, and an out-of-range index returns NULL. The starts and ends delimit
 * the largest region that the target accepts after rewriting. There are no starts if it begins at
 * the graph inputs, and no ends if no cut is needed or no node is accepted. */
NNPAR_API const nnpar_hazard *nnpar_assessment_hazard(const nnpar_assessment *assessment,
                                                      size_t index);
NNPAR_API const nnpar_value *nnpar_assessment_start(const nnpar_assessment *assessment,
                                                    size_t index);
NNPAR_API const nnpar_value *nnpar_assessment_end(const nnpar_assessment *assessment, size_t index);

/* Takes the flags of report.h. */
NNPAR_API nnpar_status nnpar_report_assessment(nnpar_context *ctx,
                                               const nnpar_assessment *assessment, unsigned flags,
                                               char **out);

#ifdef __cplusplus
}
#endif

#endif
