/* Defines the internal representation of a profile. docs/targets.md describes the file format. */
#ifndef NP_TARGETS_PROFILE_H
#define NP_TARGETS_PROFILE_H

#include "targets/condition.h"

#include <nnparity/targets.h>

#define NP_SEVERITIES "note warning error off"

/* The header keys, followed by the rule keys. */
typedef enum np_profile_key {
    NP_KEY_FORMAT,
    NP_KEY_EXTENDS,
    NP_KEY_NAME,
    NP_KEY_ABOUT,
    NP_KEY_MAX_SUBGRAPHS,
    NP_KEY_MAX_OPSET,
    NP_KEY_SEVERITY,
    NP_KEY_KIND,
    NP_KEY_OPERATORS,
    NP_KEY_EXCEPT,
    NP_KEY_WHEN,
    NP_KEY_MESSAGE,
    NP_KEY_REWRITES,
    NP_KEY_ADVICE,
    NP_KEY_EVIDENCE,
    NP_KEY_COUNT
} np_profile_key;

extern const char *const np_profile_keys[NP_KEY_COUNT];

typedef struct np_violation_kind {
    const char *name;
    const char *heading;
    bool has_high_cost; /* its warnings outweigh those of other kinds in the choice of a rewrite */
    bool advises_cut;   /* also at warning severity */
} np_violation_kind;

/* In report order, with a zeroed terminator. */
extern const np_violation_kind np_violation_kinds[];

typedef struct np_rule {
    const char *name;
    const char *values[NP_KEY_COUNT]; /* NULL for absent keys; lists are space-separated */
    np_condition *when;
    const np_violation_kind *kind;
    nnpar_severity severity;
    bool is_off;
} np_rule;

struct nnpar_profile {
    atomic_size_t references;
    np_arena arena;
    const char *target; /* the requested name or path */
    const char *header[NP_KEY_COUNT];
    size_t max_subgraphs; /* this and the next are 0 for no limit */
    size_t max_opset;
    np_rule *rules;
    size_t rule_count;
    const np_rule *unanalyzed_rule; /* the implicit last element of `rules` */
};

/* Returns the text of a built-in profile, or NULL. */
const char *np_get_builtin_profile_text(const char *name);

/* Fails with a message that lists the built-in targets. */
nnpar_status np_reject_unknown_target(nnpar_context *ctx, const char *name,
                                      const char *alternative);

/* Parses `text` into `profile`. `text` is modified, and must be in the profile's arena. */
nnpar_status np_parse_profile(nnpar_context *ctx, nnpar_profile *profile, char *text);

/* Whether a node that violates `rule` must run on the host CPU. */
static inline bool np_is_blocking_rule(const np_rule *rule)
{
    return rule->severity == NNPAR_SEVERITY_ERROR;
}

#endif
