/* Looks up the name and properties of a kind of cause. */
#include "faults/cause.h"

#include "core/sequence.h"

#include <string.h>

static const struct {
    const char *name;
    np_cause_scope scope;
} causes[] = {
#define CAUSE_ENTRY(enumerator, name, scope, ...) [enumerator] = {name, scope},
    NP_CAUSE_KINDS(CAUSE_ENTRY)};

const char *np_get_cause_name(np_cause_kind kind)
{
    return causes[kind].name;
}

np_cause_scope np_get_cause_scope(np_cause_kind kind)
{
    return causes[kind].scope;
}

np_cause_kind np_find_cause_kind(const char *name)
{
    for (size_t i = 0; i < NP_COUNT(causes); i++) {
        if (strcmp(causes[i].name, name) == 0) {
            return (np_cause_kind)i;
        }
    }
    return NP_CAUSE_UNEXPLAINED;
}
