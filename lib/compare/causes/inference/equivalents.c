/* Channels of zeros, and a later Conv that omits those input channels, give the same dump. A proof
 * of either is therefore also tested as the other. */
#include "compare/causes/inference/inferrer.h"

static constexpr int MAX_CHANNELWISE_NODES = 4;

static bool has_proof_at(const np_search *search, const nnpar_value *site)
{
    for (size_t i = 0; i < search->count; i++) {
        if (search->candidates[i].proven && search->candidates[i].site == site) {
            return true;
        }
    }
    return false;
}

/* Returns the result of the Conv that alone reads `value`, through channelwise nodes, or NULL. */
static const nnpar_value *find_sole_conv(const np_comparer *comparer, const nnpar_value *value)
{
    for (int i = 0; i <= MAX_CHANNELWISE_NODES; i++) {
        const nnpar_node *next = np_get_sole_consumer(value);
        if (!next || next->inputs[0] != value ||
            !np_is_inference_site(comparer, np_node_get_first_output(next))) {
            break;
        }
        value = np_node_get_first_output(next);
        if (np_node_is_op(next, "Conv") || np_node_is_op(next, "ConvTranspose")) {
            return value;
        }
        if (!np_node_type_has_flag(next, NP_UNARY | NP_FUSIBLE | NP_RESAMPLES_PER_CHANNEL)) {
            break;
        }
    }
    return nullptr;
}

static nnpar_status test_as_partial_sum(np_inferrer *inferrer, const np_cause_candidate *fill)
{
    const np_fill_region *region = fill->hypothesis.settings;
    const nnpar_value *site = find_sole_conv(inferrer->comparer, fill->site);
    if (!site || has_proof_at(inferrer->search, site) || region->shape.rank < 3) {
        return NNPAR_OK;
    }
    np_sum_terms terms = {0, 1, 2, region->shape.dims[1]};
    bool *is_omitted;
    NP_ARENA_NEW(inferrer->list.ctx, inferrer->list.arena, is_omitted, (size_t)terms.count);
    for (int64_t c = region->begin[1]; c < region->end[1]; c++) {
        is_omitted[c] = !region->slices[1] || region->slices[1][c];
    }
    terms.is_omitted = is_omitted;
    np_cause_candidate candidate;
    np_add_partial_sum(&inferrer->list, &terms);
    NP_TRY(np_take_hypothesis(inferrer, site, &candidate));
    candidate.is_derived = true;
    return np_test_candidate(inferrer, candidate, false);
}

static nnpar_status test_as_constant_fill(np_inferrer *inferrer, const np_cause_candidate *sum)
{
    const np_sum_terms *terms = sum->hypothesis.settings;
    const nnpar_value *site = sum->site->producer->inputs[0];
    if (terms->input != 0 || !np_is_inference_site(inferrer->comparer, site) ||
        !np_get_sole_consumer(site)) {
        return NNPAR_OK;
    }
    for (const np_cause_candidate *other = inferrer->search->candidates;
         other < inferrer->search->candidates + inferrer->search->count; other++) {
        if (other->proven && np_is_in_fused_layer(inferrer->comparer, other->site, site)) {
            return NNPAR_OK;
        }
    }
    np_fill_region region =
        np_make_full_region(&inferrer->comparer->replay_cache[site->index]->shape);
    region.slices[terms->begin] = terms->is_omitted;
    np_cause_candidate candidate;
    np_add_constant_fill(&inferrer->list, &region, 0);
    NP_TRY(np_take_hypothesis(inferrer, site, &candidate));
    candidate.is_derived = true;
    return np_test_candidate(inferrer, candidate, true);
}

nnpar_status np_test_equivalent_cause(np_inferrer *inferrer)
{
    const np_cause_candidate *best = np_find_best_proof(inferrer->search);
    np_cause_candidate proof = best ? *best : (np_cause_candidate){};
    if (proof.hypothesis.kind == NP_CAUSE_CONV_PARTIAL_SUM) {
        return test_as_constant_fill(inferrer, &proof);
    }
    return proof.hypothesis.kind == NP_CAUSE_TENSOR_CONSTANT_FILL &&
                   proof.hypothesis.fit_parameters.count == 0
               ? test_as_partial_sum(inferrer, &proof)
               : NNPAR_OK;
}
