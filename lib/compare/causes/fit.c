/* Decides whether and how the parameters of a generated hypothesis are fitted. Per-channel
 * parameters are solved per channel, or, if later layers mix the channels, jointly. */
#include "compare/causes/explain.h"
#include "compare/causes/gauss_newton.h"

#include <string.h>

/* Each costs a replay. */
static constexpr int MAX_JOINT_PARAMETERS = 64;
static constexpr int MAX_JACOBIAN_SIZE = 1 << 26;

static bool is_path_channelwise(const np_layer_check *check, const nnpar_value *site, bool may_pool)
{
    while (site != check->value) {
        const nnpar_node *next = np_get_sole_consumer(site);
        const np_op *op = next ? check->comparer->plan.analysis.nodes[next->index].op : nullptr;
        bool is_channelwise =
            next && (strcmp(next->op_type, "Identity") == 0 ||
                     (may_pool && np_node_type_has_flag(next, NP_RESAMPLES_PER_CHANNEL)));
        if (!op || !(is_channelwise || op->flags & (NP_ELEMENTWISE | NP_FUSIBLE))) {
            return false;
        }
        site = np_node_get_first_output(next);
    }
    return true;
}

size_t np_get_channel_stride(const np_layer_check *check, const np_cause_candidate *candidate)
{
    const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    const np_shape *shape = &check->dumped->shape;
    return parameters->channel_stride == 1 ? 1
                                           : (size_t)np_shape_multiply_dims(shape, 2, shape->rank);
}

bool np_is_fit_separable(const np_layer_check *check, const np_cause_candidate *candidate)
{
    const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    const nnpar_tensor *reference = check->comparer->replay_cache[candidate->site->index];
    const np_shape *shape = &check->dumped->shape;
    if (parameters->channel_count == 0 || !reference || shape->rank != reference->shape.rank) {
        return false;
    }
    bool may_pool = parameters->channel_stride > 1 && !parameters->is_linear;
    return (may_pool ? shape->dims[1] == reference->shape.dims[1]
                     : np_are_shapes_equal(shape, &reference->shape)) &&
           is_path_channelwise(check, candidate->site, may_pool);
}

/* A tensor with an unexplained divergence may be mispaired, and a fit could mask that. */
static bool reads_unexplained_tensor(const np_comparer *comparer)
{
    const nnpar_comparison *result = comparer->result;
    for (size_t i = 0; i < result->finding_count; i++) {
        const nnpar_finding *finding = &result->findings[i].finding;
        if (!finding->proven && comparer->replay_cache[finding->layer->value->index]) {
            return true;
        }
    }
    return false;
}

bool np_can_fit(const np_layer_check *check, const np_cause_candidate *candidate)
{
    const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    size_t total = np_count_fit_parameters(parameters);
    size_t values = check->dumped->count;
    if (!check->shape_matches || check->dumped->dtype != NNPAR_FLOAT32 ||
        check->recomputed->dtype != NNPAR_FLOAT32) {
        return false;
    }
    /* A fit could also compensate for the gains that were fitted to a rescaled tensor. */
    if (reads_unexplained_tensor(check->comparer) ||
        check->comparer->states[check->value->index].channel_transform) {
        return false;
    }
    if (parameters->channel_count == 0) {
        return values >= NP_MIN_VALUES_PER_EXACT_FIT_PARAMETER * total;
    }
    if (check->raw) {
        return false; /* the fit might only compensate for the fitted scales */
    }
    bool is_separable = np_is_fit_separable(check, candidate);
    if (parameters->is_linear) {
        return is_separable && np_can_fit_linearly(parameters);
    }
    return values >= NP_MIN_VALUES_PER_FIT_PARAMETER * total &&
           (is_separable || (total <= MAX_JOINT_PARAMETERS && values * total <= MAX_JACOBIAN_SIZE));
}

static nnpar_status replay_fit(void *user_data, const np_cause_candidate *candidate,
                               nnpar_tensor **out)
{
    const np_layer_check *check = user_data;
    NP_TRY(np_replay_hypothesis(check->comparer, candidate, check->value, out));
    if (*out && ((*out)->dtype != NNPAR_FLOAT32 ||
                 !np_are_shapes_equal(&(*out)->shape, &check->dumped->shape))) {
        np_tensor_replace(out, nullptr);
    }
    return NNPAR_OK;
}

nnpar_status np_fit_candidate(np_layer_check *check, np_cause_candidate *candidate)
{
    const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    if (parameters->is_linear) {
        return np_fit_linearly(check, candidate);
    }
    /* The first perturbation is large, to cross a Relu's zero region, so it need not gain. */
    np_fit_options options = {replay_fit, check, .first_perturbation = 0.5, .min_gain = 1.25};
    if (np_is_fit_separable(check, candidate)) {
        options.channel_stride = np_get_channel_stride(check, candidate);
    } else if (parameters->channel_count > 1) {
        options.first_perturbation = 0.05;
        options.min_first_gain = options.min_gain = 3;
    }
    return np_run_gauss_newton(check, candidate, &options);
}
