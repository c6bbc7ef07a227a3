/* Groups the candidates that describe the same fault at different nodes of one operator. */
#ifndef NP_COMPARE_CAUSES_FAULT_GROUPS_H
#define NP_COMPARE_CAUSES_FAULT_GROUPS_H

#include "compare/causes/explain.h"

typedef enum np_group_kind {
    NP_GROUP_ALL_NODES, /* every node that the hypothesis fits */
    NP_GROUP_SUBSET,    /* those of them that share an attribute's value, or all attributes */
    NP_GROUP_TWO_FORMS  /* and another hypothesis of its kind, at the nodes that it doesn't fit */
} np_group_kind;

typedef struct np_group_member {
    size_t candidate; /* index in the search */
    bool has_second_form;
} np_group_member;

typedef struct np_fault_group {
    np_group_kind kind;
    np_group_member *members; /* in graph order */
    size_t count;
    uint64_t hash; /* of the members */
    size_t number; /* generation order */
    double score;
} np_fault_group;

typedef struct np_fault_group_list {
    np_arena arena;
    np_fault_group *items;
    size_t count;
} np_fault_group_list;

/* Lists the distinct groups of at least two of the search's candidates in [begin, end). */
nnpar_status np_list_fault_groups(const np_search *search, size_t begin, size_t end,
                                  np_fault_group_list *groups);
void np_fault_group_list_clear(np_fault_group_list *groups);

#endif
