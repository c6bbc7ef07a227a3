/* Replaces the forms that recent exporters write by those that older parsers accept. */
#include "ops/params.h"
#include "transform/rewrites/node_builders.h"

#include <math.h>

static constexpr int max_mask_node_count = 64;

/* Without allowzero, an entry of 0 copies the input's dimension at its index. That is harmless only
 * for an entry that is this dimension anyway. */
bool np_rewrite_reshape_no_allowzero(np_rewrite_site *site)
{
    const np_shape *x = &site->call.in[0]->shape;
    np_list requested;
    if (np_get_int_attribute(&site->call, "allowzero", 0) == 0) {
        return np_site_reject(site, "attribute allowzero is not set");
    }
    if (!np_rewriter_check(site->rw, np_read_required_list(&site->call, nullptr, 1, &requested))) {
        return false;
    }
    bool may_be_zero = !requested.has_known_length;
    bool has_inferred_entry = false;
    for (size_t i = 0; i < requested.count; i++) {
        int64_t unknown = requested.unknowns[i];
        bool is_copy = (int)i < x->rank && x->dims[i] == unknown && np_dim_get_symbol(unknown) != 0;
        may_be_zero = may_be_zero || (unknown ? !is_copy : requested.ints[i] == 0);
        has_inferred_entry = has_inferred_entry || (!unknown && requested.ints[i] < 0);
    }
    if (!may_be_zero) {
        np_remove_attribute(np_copy_node(site->rw, site->node), "allowzero");
        return true;
    }
    const np_shape *y = &site->call.out[0].shape;
    return !has_inferred_entry && np_can_encode_shape(y)
               ? np_set_reshaped_result(site, np_site_get_input(site, 0), 0)
               : np_site_reject(site, "its shape can contain 0, which would then copy a dimension; "
                                      "if the shape is dynamic, set it with --shape");
}

bool np_rewrite_cast_like_as_cast(np_rewrite_site *site)
{
    return np_site_set_result(
        site, np_emit_cast(site, np_site_get_input(site, 0), site->call.in[1]->dtype));
}

bool np_rewrite_shape_as_slice(np_rewrite_site *site)
{
    if (site->node->attribute_count == 0) {
        return np_site_reject(site, "it has neither start nor end");
    }
    const char *dims = NP_EMIT_NODE(site, "Shape", np_site_get_input(site, 0));
    return np_site_set_result(
        site, np_emit_slice(site, dims, 0, np_get_int_attribute(&site->call, "start", 0),
                            np_get_int_attribute(&site->call, "end", NNPAR_MAX_RANK), 1));
}

/* Returns x if `node` is Where(IsNaN(x), fill, x) for the result x of a Softmax, or else NULL. */
static const nnpar_value *find_guarded_softmax(const np_rewrite_site *site, const nnpar_node *node)
{
    if (!np_node_is_op(node, "Where") || !site->analysis->nodes[node->index].op) {
        return nullptr;
    }
    const nnpar_node *test = node->inputs[0]->producer;
    const nnpar_value *x = node->inputs[2];
    const np_value_info *values = site->analysis->values;
    bool matches = np_node_is_op(test, "IsNaN") && nnpar_node_input(test, 0) == x &&
                   np_node_is_op(x->producer, "Softmax") &&
                   np_shape_count_elements(&values[node->inputs[1]->index].shape) == 1 &&
                   values[node->inputs[1]->index].shape.rank <= values[x->index].shape.rank;
    return matches ? x : nullptr;
}

static bool has_finite_element_in_each_row(const nnpar_tensor *mask)
{
    size_t width = mask->shape.rank > 0 ? (size_t)mask->shape.dims[mask->shape.rank - 1] : 1;
    bool has_finite = false;
    for (size_t i = 0; i < mask->count; i++) {
        has_finite = (has_finite && i % width != 0) || isfinite(np_tensor_get_double(mask, i));
        if (i % width == width - 1 && !has_finite) {
            return false;
        }
    }
    return true;
}

/* Value ranges assume that a constant mask leaves an element in each row. The guard exists for the
 * rows where it does not, so inspect the mask. */
static bool can_mask_whole_row(const np_rewrite_site *site, const nnpar_node *softmax)
{
    const nnpar_value *scores = softmax->inputs[0];
    const nnpar_attribute *axis = nnpar_node_find_attribute(softmax, "axis");
    int last_axis = site->analysis->values[scores->index].shape.rank - 1;
    if (np_range_is_finite(&site->ranges[scores->index])) {
        return false;
    }
    bool is_last_axis =
        axis ? axis->ints[0] == -1 || axis->ints[0] == last_axis : softmax->opset >= 13;
    for (size_t i = 0; is_last_axis && np_node_is_op(scores->producer, "Add") && i < 2; i++) {
        const nnpar_value *const *terms = scores->producer->inputs;
        const nnpar_tensor *mask = np_get_known_value(&site->analysis->values[terms[i]->index]);
        if (mask && np_range_is_finite(&site->ranges[terms[1 - i]->index])) {
            return !has_finite_element_in_each_row(mask);
        }
    }
    return true;
}

/* Whether `value` can carry the elements of a float input of the model. Other rewrites assume
 * inputs to be finite, but a mask is not. `*budget` limits the nodes visited, and running out
 * counts as true. */
static bool can_carry_float_input(const np_rewrite_site *site, const nnpar_value *value,
                                  int *budget)
{
    const np_value_info *info = &site->analysis->values[value->index];
    const nnpar_node *node = value->producer;
    if (info->origin != NP_FROM_DATA || np_get_known_value(info) ||
        !np_dtype_is(info->dtype, NP_FLOATING) ||
        np_node_has_flag(node, NP_CONVOLUTION | NP_MATRIX_PRODUCT) ||
        np_node_is_op(node, "Einsum")) {
        return false;
    }
    bool carries = !node || --*budget < 0;
    for (size_t i = 0; !carries && i < node->read_count; i++) {
        carries = node->inputs[i] && can_carry_float_input(site, node->inputs[i], budget);
    }
    return carries;
}

/* Applies to the Where or to the IsNaN, since a target may reject either. */
bool np_rewrite_nan_guard_removed(np_rewrite_site *site)
{
    bool is_test = np_node_is_op(site->node, "IsNaN");
    const nnpar_node *guard = is_test ? np_get_sole_consumer(site->node->outputs[0]) : site->node;
    const nnpar_value *x = find_guarded_softmax(site, guard);
    if (!x || !site->ranges) {
        return np_site_reject(site, "it is not part of Where(IsNaN(x), fill, x) behind a Softmax");
    }
    if (site->violation || can_mask_whole_row(site, x->producer)) {
        return np_site_reject(site,
                              "the Softmax can give NaN, as for a row that a mask fills with -Inf");
    }
    if (can_carry_float_input(site, x, &(int){max_mask_node_count})) {
        return np_site_reject(site,
                              "a float input of the model reaches the Softmax, and may be a mask "
                              "that fills a row with -Inf");
    }
    if (is_test) {
        np_copy_node(site->rw, site->node);
    }
    np_add_alias(site->rw, guard->outputs[0]->name, x->name);
    return true;
}
