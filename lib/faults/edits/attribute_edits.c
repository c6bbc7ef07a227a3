/* Other values of a node's attributes and small constants. */
#include "faults/edits/node_edit.h"
#include "faults/generators.h"

#include <math.h>
#include <string.h>

/* The finite-difference step of a fitted value near 0, such as an epsilon. */
static constexpr double min_typical_scale = 1e-2;

static void add_int_edits(const np_edit_generator *generator, np_node_edit edit, int64_t current)
{
    if (current < -NP_MAX_DIM || current > NP_MAX_DIM) {
        return;
    }
    int64_t values[5 + NNPAR_MAX_RANK] = {current - 1, current + 1, 2 * current, current / 2, -1};
    size_t count = 5;
    for (int axis = 0; axis < NP_MAX(generator->call->x[0]->shape.rank, 2); axis++) {
        values[count++] = axis;
    }
    bool is_axis = np_ends_with(edit.name, "axis");
    edit.type = NP_EDIT_SET_INT;
    /* Small values come first, so that a flag that is set is described as 1. */
    for (size_t i = 0; i < count; i++) {
        size_t index = (i + 5) % count;
        bool is_new = values[index] != current && (values[index] >= 0 || is_axis);
        for (size_t k = 0; k < i; k++) {
            is_new &= values[(k + 5) % count] != values[index];
        }
        edit.ints[0] = values[index];
        if (is_new) {
            np_add_node_edit(generator, NP_CAUSE_NODE_ATTRIBUTE, &edit,
                             "the target uses %s=%lld where the model says %lld", edit.name,
                             (long long)edit.ints[0], (long long)current);
        }
    }
}

static void describe_fitted_value(np_text *text, const np_fault_hypothesis *hypothesis)
{
    const np_node_edit *edit = hypothesis->settings;
    if (edit->type == NP_EDIT_SET_FLOAT) {
        np_text_printf(text, "the target uses %s=", edit->name);
    } else {
        np_text_printf(text, "the target's constant operand %zu is ", edit->input);
    }
    np_text_printf(text,
                   NP_PARAMETER("%.4g")
                   " (fitted) where the model says " NP_PARAMETER("%.4g"),
                   hypothesis->fit_parameters.values[0], edit->model_value);
}

static void add_fitted_edit(const np_edit_generator *generator, np_node_edit edit, float current)
{
    edit.value = edit.model_value = current;
    bool is_added =
        isfinite(current) &&
        (edit.type == NP_EDIT_SET_FLOAT
             ? np_add_node_edit(generator, NP_CAUSE_NODE_ATTRIBUTE, &edit,
                                "the target uses another %s", edit.name)
             : np_add_node_edit(generator, NP_CAUSE_NODE_ATTRIBUTE, &edit,
                                "the target's constant operand %zu has another value", edit.input));
    if (is_added) {
        np_fault_hypothesis_list *list = generator->list;
        list->items[list->count - 1].likelihood = NP_FITTED;
        np_fit_parameters parameters = {
            1, .typical_scales = {fmax(fabsf(current) / 4, min_typical_scale)},
            describe_fitted_value};
        np_add_fit_parameters(list, &parameters, &(double){current});
    }
}

static void add_float_edits(const np_edit_generator *generator, np_node_edit edit, float current,
                            float default_value)
{
    edit.type = NP_EDIT_SET_FLOAT;
    edit.value = default_value;
    if (current != default_value) {
        np_add_node_edit(generator, NP_CAUSE_NODE_ATTRIBUTE, &edit,
                         "the target uses the default %s=" NP_PUBLIC("%g")
                         " where the model says " NP_PARAMETER("%.4g"),
                         edit.name, default_value, current);
    }
    add_fitted_edit(generator, edit, current);
}

/* Copies the first word of `*choices`, and advances past it. */
static void read_choice(const char **choices, char *word)
{
    size_t length = strcspn(*choices, " ");
    np_format(word, NP_MAX_EDIT_NAME_SIZE, "%.*s", (int)length, *choices);
    *choices += length + ((*choices)[length] == ' ');
}

static void add_enum_edits(const np_edit_generator *generator, np_node_edit edit,
                           const nnpar_attribute *attribute, const char *choices)
{
    char default_choice[NP_MAX_EDIT_NAME_SIZE];
    read_choice(&(const char *){choices}, default_choice);
    const char *current = attribute ? (const char *)attribute->strings[0].data : default_choice;
    while (*choices) {
        read_choice(&choices, edit.text);
        /* The default has other names in other opsets, as GridSample's "linear" has. */
        bool is_default = strcmp(edit.text, default_choice) == 0;
        edit.type = is_default ? NP_EDIT_REMOVE_ATTRIBUTE : NP_EDIT_SET_STRING;
        if (strcmp(edit.text, current) != 0) {
            np_add_node_edit(generator, NP_CAUSE_NODE_ATTRIBUTE, &edit,
                             "the target uses %s='%s' where the model says '%s'", edit.name,
                             edit.text, current);
        }
    }
}

static void add_list_edit(const np_edit_generator *generator, const np_node_edit *edit,
                          const np_node_edit *original)
{
    if (memcmp(edit->ints, original->ints, sizeof edit->ints) == 0) {
        return;
    }
    np_list_text target = np_format_integers(edit->ints, edit->int_count);
    np_list_text model = np_format_integers(original->ints, original->int_count);
    if (edit->type == NP_EDIT_SET_INTS) {
        np_add_node_edit(generator, NP_CAUSE_NODE_ATTRIBUTE, edit,
                         "the target uses %s=%s where the model says %s", edit->name, target.text,
                         model.text);
    } else {
        np_add_node_edit(generator, NP_CAUSE_NODE_ATTRIBUTE, edit,
                         "the target's constant operand %zu is " NP_PARAMETER("%s")
                         " where the model says " NP_PARAMETER("%s"),
                         edit->input, target.text, model.text);
    }
}

/* A huge element, such as the end of a Slice, stands for "unbounded" and is left unchanged. */
static int64_t shift_element(int64_t element, int64_t delta)
{
    return element < -NP_MAX_DIM || element > NP_MAX_DIM ? element : element + delta;
}

/* The list reversed, filled with 0 or 1, with one or all elements off by one, or two swapped. */
static void add_list_edits(const np_edit_generator *generator, const np_node_edit *original)
{
    size_t count = original->int_count;
    np_node_edit whole[5] = {*original, *original, *original, *original, *original};
    for (size_t i = 0; i < count; i++) {
        whole[0].ints[i] = original->ints[count - 1 - i];
        whole[1].ints[i] = 0;
        whole[2].ints[i] = 1;
        whole[3].ints[i] = shift_element(original->ints[i], -1);
        whole[4].ints[i] = shift_element(original->ints[i], 1);
    }
    for (size_t i = 0; i < NP_COUNT(whole); i++) {
        add_list_edit(generator, &whole[i], original);
    }
    for (size_t i = 0; i < count && count > 1; i++) {
        for (int delta = -1; delta <= 1; delta += 2) {
            np_node_edit edit = *original;
            edit.ints[i] = shift_element(edit.ints[i], delta);
            add_list_edit(generator, &edit, original);
        }
        for (size_t k = i + 1; k < count && count > 2; k++) {
            np_node_edit edit = *original;
            edit.ints[i] = original->ints[k];
            edit.ints[k] = original->ints[i];
            add_list_edit(generator, &edit, original);
        }
    }
}

static void add_list_attribute_edits(const np_edit_generator *generator, np_node_edit edit,
                                     const nnpar_attribute *attribute)
{
    edit.type = NP_EDIT_REMOVE_ATTRIBUTE;
    np_add_node_edit(generator, NP_CAUSE_NODE_ATTRIBUTE, &edit,
                     "the target ignores the attribute %s", edit.name);
    if (attribute->ints && attribute->count <= NP_MAX_EDIT_LIST_LENGTH) {
        edit.type = NP_EDIT_SET_INTS;
        edit.int_count = attribute->count;
        memcpy(edit.ints, attribute->ints, attribute->count * sizeof *edit.ints);
        add_list_edits(generator, &edit);
    }
}

/* Decodes the unchanged node to learn the attribute's default and choices. */
static np_attribute_query query_attribute(const np_edit_generator *generator, const char *name)
{
    np_attribute_query query = {name};
    np_patched_call patched = {*generator->call};
    np_call decoded;
    np_fault_hypothesis_list *list = generator->list;
    if (list->status == NNPAR_OK) {
        nnpar_status status = np_prepare_node_edit(&patched, &(np_node_edit){}, &query, &decoded);
        list->status = np_is_local_failure(status) ? NNPAR_OK : status;
    }
    return query;
}

static void add_attribute_edits(const np_edit_generator *generator, const np_attribute_spec *spec)
{
    const nnpar_attribute *attribute = nnpar_node_find_attribute(generator->call->node, spec->name);
    np_attribute_query query = query_attribute(generator, spec->name);
    np_node_edit edit = {};
    memcpy(edit.name, spec->name, sizeof edit.name);
    if (spec->type == 'i' && (attribute || query.is_read)) {
        add_int_edits(generator, edit,
                      attribute ? attribute->ints[0] : (int64_t)fmin(query.default_value, 0x1p62));
    } else if (spec->type == 'f' && (attribute || query.is_read)) {
        float current = attribute ? attribute->floats[0] : (float)query.default_value;
        add_float_edits(generator, edit, current,
                        query.is_read ? (float)query.default_value : current);
    } else if (spec->type == 's' && query.choices) {
        add_enum_edits(generator, edit, attribute, query.choices);
    } else if (attribute && strchr("IFS", spec->type)) {
        add_list_attribute_edits(generator, edit, attribute);
    }
}

static void add_constant_edits(const np_edit_generator *generator, size_t input)
{
    const nnpar_tensor *constant = generator->call->x[input];
    np_node_edit edit = {.input = input};
    if (np_dtype_is(constant->dtype, NP_FLOATING) && constant->count == 1) {
        edit.type = NP_EDIT_SET_FLOAT_INPUT;
        add_fitted_edit(generator, edit, (float)np_tensor_get_double(constant, 0));
    } else if (np_dtype_is(constant->dtype, NP_INTEGER) && constant->shape.rank <= 1 &&
               constant->count > 0 && constant->count <= NP_MAX_EDIT_LIST_LENGTH) {
        edit.type = NP_EDIT_SET_INT_INPUT;
        for (; edit.int_count < constant->count; edit.int_count++) {
            edit.ints[edit.int_count] = np_tensor_get_int(constant, edit.int_count);
        }
        add_list_edits(generator, &edit);
    }
}

void np_generate_attribute_edits(const np_edit_generator *generator)
{
    const np_call *call = generator->call;
    np_attribute_spec spec = {call->op->attributes};
    while (np_read_attribute_spec(&spec)) {
        add_attribute_edits(generator, &spec);
    }
    for (size_t i = 0; i < call->node->input_count; i++) {
        if (call->x[i] && !np_is_data_operand(generator, i)) {
            add_constant_edits(generator, i);
        }
    }
}
