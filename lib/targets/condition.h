/* Parses and evaluates rule conditions, such as "stride has 2 and kernel > 7". */
#ifndef NP_TARGETS_CONDITION_H
#define NP_TARGETS_CONDITION_H

#include "targets/traits.h"

typedef struct np_condition {
    const char *text;
    struct np_clause *clauses; /* combined with AND */
    struct np_condition *next; /* combined with OR */
} np_condition;

/* `text` must live as long as the arena. */
nnpar_status np_parse_condition(nnpar_context *ctx, np_arena *arena, const char *text,
                                np_condition **out);

/* Whether `condition` or any of its alternatives is true for `subject`. */
bool np_evaluate_condition(const np_condition *condition, np_subject *subject);

/* Rejects a message with an unknown {trait} placeholder. */
nnpar_status np_check_message(nnpar_context *ctx, const char *message);
void np_append_rule_message(np_text *text, const char *message, np_subject *subject);

/* Rejects a `word` that is not in the space-separated list `words`. */
nnpar_status np_check_word(nnpar_context *ctx, const char *description, const char *words,
                           const char *word);
nnpar_status np_check_operator(nnpar_context *ctx, const char *op_type);

#endif
