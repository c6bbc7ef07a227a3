/* Infers that a buffer was written in one layout and read in another: any order of split axes,
 * padded blocks, or a padded stride. */
#include "compare/causes/inference/inferrer.h"

static constexpr int64_t MAX_BLOCK = 64;
static constexpr int MAX_SPLITS = 3;
static constexpr size_t MAX_LAYOUTS = 1 << 19;

typedef struct {
    np_probes probes;
    const float *source;
    np_buffer_layout plain;
    bool writes_input;
    size_t layout_count;
    np_layout_mismatch best; /* has no digits until one matches */
} layout_search;

static int64_t get_source_index(const void *map, const int64_t *coordinates)
{
    const np_buffer_layout *const *layouts = map;
    return np_get_layout_element(layouts[0], np_get_layout_offset(layouts[1], coordinates));
}

/* `layout` is tried as the written one and as the read one. */
static void try_layout(layout_search *search, const np_buffer_layout *layout)
{
    const np_buffer_layout *layouts[] = {layout, &search->plain, layout};
    search->layout_count++;
    for (int i = 0; i < (search->writes_input ? 1 : 2); i++) {
        if (np_match_probes(&search->probes, search->source, get_source_index, &layouts[i])) {
            search->best = (np_layout_mismatch){*layouts[i], *layouts[i + 1], search->writes_input};
        }
    }
}

/* Tries every order of the digits from `first` on. */
static void try_digit_orders(layout_search *search, const np_buffer_layout *layout, int first)
{
    if (first + 1 >= layout->digit_count) {
        try_layout(search, layout);
        return;
    }
    for (int i = first; i < layout->digit_count && search->layout_count < MAX_LAYOUTS; i++) {
        np_buffer_layout moved = np_move_layout_digit(*layout, i, first);
        try_digit_orders(search, &moved, first + 1);
    }
}

/* Tries every way to make `split_count` more splits in the digits from `first` on. */
static void try_splits(layout_search *search, const np_buffer_layout *layout, int first,
                       int split_count)
{
    if (split_count == 0) {
        try_digit_orders(search, layout, 0);
        return;
    }
    for (int i = first; i < layout->digit_count; i++) {
        int64_t length = layout->digits[i].length;
        for (int64_t block = 2; block < length && search->layout_count < MAX_LAYOUTS; block++) {
            if (length % block == 0 && NP_MIN(block, length / block) <= MAX_BLOCK) {
                np_buffer_layout split = np_split_layout_digit(*layout, i, block);
                try_splits(search, &split, i + 1, split_count - 1);
            }
        }
    }
}

static np_buffer_layout make_blocked_layout(const np_buffer_layout *dense, int digit, int64_t block)
{
    return np_move_layout_digit(np_split_layout_digit(*dense, digit, block), digit + 1,
                                dense->digit_count);
}

static np_buffer_layout make_strided_layout(np_buffer_layout layout, int digit, int64_t padding)
{
    layout.digits[digit].stride += padding;
    for (int i = digit - 1; i >= 0; i--) {
        layout.digits[i].stride = layout.digits[i + 1].stride * layout.digits[i + 1].length;
    }
    return layout;
}

/* Padding moves values out of the buffer, so these layouts don't keep the tensor's moments. */
static void try_padded_layouts(layout_search *search)
{
    constexpr int64_t max_padding = 128;
    const np_buffer_layout *dense = &search->plain;
    for (int i = 0; i + 1 < dense->digit_count; i++) {
        for (int64_t block = 2; block <= MAX_BLOCK; block *= 2) {
            np_buffer_layout blocked = make_blocked_layout(dense, i, block);
            try_layout(search, &blocked);
        }
        for (int64_t padding = 1; padding <= max_padding; padding++) {
            np_buffer_layout padded = make_strided_layout(*dense, i, padding);
            try_layout(search, &padded);
            padded = make_strided_layout(*dense, i, padding * dense->digits[i + 1].stride);
            try_layout(search, &padded);
        }
    }
}

static bool is_exact_match(const np_inferrer *inferrer, const layout_search *search)
{
    return search->best.written.digit_count > 0 &&
           search->probes.max_error <=
               (double)search->probes.count * np_square(inferrer->tolerance);
}

/* A node that only rearranges may do it wrongly in a way that is simple only from its input. */
static const nnpar_tensor *find_rearranged_input(const np_inferrer *inferrer)
{
    const nnpar_node *node = inferrer->check->value->producer;
    const np_op *op = inferrer->comparer->plan.analysis.nodes[node->index].op;
    const nnpar_tensor *x =
        op && (op->flags & NP_DATA_MOVEMENT || op->backward_rule == NP_BACKWARD_DATA_MOVEMENT)
            ? inferrer->comparer->replay_cache[node->inputs[0]->index]
            : nullptr;
    return x && x->dtype == NNPAR_FLOAT32 && x->count == inferrer->count ? x : nullptr;
}

static void try_split_count(const np_inferrer *inferrer, layout_search *search, int split_count)
{
    const nnpar_tensor *sources[] = {inferrer->check->recomputed, find_rearranged_input(inferrer)};
    for (size_t i = 0; i < NP_COUNT(sources) && sources[i]; i++) {
        np_buffer_layout dense = np_make_dense_layout(&sources[i]->shape, false);
        search->source = sources[i]->data;
        search->writes_input = i > 0;
        search->plain = np_make_dense_layout(inferrer->shape, false);
        try_splits(search, &dense, 0, split_count);
        if (inferrer->check->record->layer.channels_last) {
            search->plain = np_make_dense_layout(inferrer->shape, true);
            try_splits(search, &dense, 0, split_count);
        }
    }
}

nnpar_status np_infer_layout_mismatch(np_inferrer *inferrer)
{
    layout_search search = {.source = inferrer->expected};
    np_select_probes(inferrer, &search.probes);
    for (int is_channels_last = 0; is_channels_last <= (inferrer->shape->rank > 2);
         is_channels_last++) {
        search.plain = np_make_dense_layout(inferrer->shape, is_channels_last);
        try_digit_orders(&search, &search.plain, 0);
        try_padded_layouts(&search);
    }
    for (int split_count = 0; split_count <= MAX_SPLITS && search.probes.has_equal_moments &&
                              !is_exact_match(inferrer, &search);
         split_count++) {
        try_split_count(inferrer, &search, split_count);
    }
    if (search.best.written.digit_count == 0) {
        return NNPAR_OK;
    }
    np_cause_candidate candidate;
    np_add_layout_mismatch(&inferrer->list, &search.best);
    NP_TRY(np_take_hypothesis(inferrer, inferrer->check->value, &candidate));
    return np_test_candidate(inferrer, candidate, !search.best.writes_input);
}

static nnpar_status propose_layout(np_inferrer *inferrer, const np_site *site,
                                   np_buffer_layout layout, bool is_own_inverse)
{
    np_buffer_layout dense = np_make_dense_layout(&site->tensor->shape, false);
    const np_layout_mismatch mismatches[] = {{layout, dense}, {dense, layout}};
    for (int i = 0; i < (is_own_inverse ? 1 : 2); i++) {
        np_add_layout_mismatch(&inferrer->list, &mismatches[i]);
        NP_TRY(np_score_and_propose(inferrer, site, (np_proposal){NP_FAMILY_INDEX_MAP}));
    }
    return NNPAR_OK;
}

/* An index map commutes with a unary node, so it is proposed only before one. */
nnpar_status np_propose_layout_mismatches(np_inferrer *inferrer, const np_site *site)
{
    constexpr int64_t max_proposed_block = 32;
    const np_shape *shape = &site->tensor->shape;
    np_buffer_layout dense = np_make_dense_layout(shape, false);
    int last = dense.digit_count - 1;
    if (site->value == inferrer->check->value || site->step->op->flags & NP_UNARY || last < 1) {
        return NNPAR_OK;
    }
    NP_TRY(propose_layout(inferrer, site, np_move_layout_digit(dense, last - 1, last),
                          dense.digits[last].length == dense.digits[last - 1].length));
    if (shape->rank < 3 || shape->dims[1] == 1) {
        return NNPAR_OK;
    }
    NP_TRY(propose_layout(inferrer, site, np_make_dense_layout(shape, true), false));
    for (int64_t block = 2; block <= max_proposed_block && block < shape->dims[1]; block *= 2) {
        NP_TRY(propose_layout(inferrer, site,
                              make_blocked_layout(&dense, shape->dims[0] > 1, block), false));
    }
    return NNPAR_OK;
}
