/* Finds the unpaired items that may match a tensor, without measuring each of them. */
#ifndef NP_COMPARE_PAIRING_ITEM_INDEX_H
#define NP_COMPARE_PAIRING_ITEM_INDEX_H

#include "compare/pairing/matcher.h"

/* A tensor with at most this many possible matches gets all of them. */
constexpr size_t NP_MAX_LISTED_ITEMS = 512;

typedef struct np_item_list {
    size_t items[NP_MAX_LISTED_ITEMS];
    size_t count;
} np_item_list;

/* Replaces `matcher->item_index` by an index of the items that are now unpaired. */
nnpar_status np_build_item_index(np_matcher *matcher);
void np_item_index_free(np_item_index *index);

/* Lists each indexed item that may match `signature`, once. If there are over NP_MAX_LISTED_ITEMS,
 * lists the nearest ones by locality-sensitive hashing. */
nnpar_status np_list_near_items(const np_matcher *matcher, const np_signature *signature,
                                np_item_list *list);

#endif
