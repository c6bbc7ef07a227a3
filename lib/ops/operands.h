/* Reads operator parameters, which are attributes in some opsets and inputs in others. */
#ifndef NP_OPS_OPERANDS_H
#define NP_OPS_OPERANDS_H

#include "ops/op.h"

enum {
    NP_NO_INPUT = -1
};

/* Attribute types have already been validated against the operator's table entry. */
const nnpar_attribute *np_find_attribute(const np_call *call, const char *name);
int64_t np_get_int_attribute(const np_call *call, const char *name, int64_t default_value);
float np_get_float_attribute(const np_call *call, const char *name, float default_value);
const char *np_get_string_attribute(const np_call *call, const char *name,
                                    const char *default_value);

/* Finds the index of a string attribute's value in the space-separated `choices`. The default is 0.
 */
nnpar_status np_read_enum_attribute(const np_call *call, const char *name, const char *choices,
                                    int *choice);

/* Reads an attribute as an axis of input 0. */
nnpar_status np_read_axis_attribute(const np_call *call, const char *name, int64_t default_value,
                                    int *axis);

/* Reads an attribute as an ONNX dtype, and rejects unsupported dtypes. */
nnpar_status np_read_dtype_attribute(const np_call *call, const char *name,
                                     nnpar_dtype default_value, nnpar_dtype *dtype);

typedef struct np_list {
    bool is_present;
    bool has_known_length; /* false if the length is unknown; `count` is then 0 */
    size_t count;
    int64_t *ints;
    double *floats;
    int64_t *unknowns; /* for each entry: 0, or an unknown dimension */
    int64_t
        unknown; /* 0 if all entries are known, otherwise an unknown dimension for the whole list */
} np_list;

/* Reads a list from `attribute` or `input`, whichever is present. Pass NULL or NP_NO_INPUT if the
 * operator has no such form. */
nnpar_status np_read_list_operand(np_call *call, const char *attribute, int input, np_list *list);

/* Fails if neither `attribute` nor `input` is present. */
nnpar_status np_read_required_list(np_call *call, const char *attribute, int input, np_list *list);

/* Reads a scalar. `value` is unchanged if the operand is absent or unknown. */
nnpar_status np_read_float_operand(np_call *call, const char *attribute, int input, double *value);

/* Reads an integer scalar input as a possibly unknown dimension. `dim` is unchanged if the input is
 * absent. */
nnpar_status np_read_length_operand(np_call *call, int input, int64_t min, int64_t *dim);

/* Converts entry `i` to a possibly unknown dimension. Rejects negative values. */
nnpar_status np_list_get_dim(const np_call *call, const np_list *list, size_t i, int64_t *dim);

/* The rank of `shape` is unknown if the length of `list` is unknown. */
nnpar_status np_list_to_shape(const np_call *call, const np_list *list, np_shape *shape);

/* Resolves `axes` to `count` non-negative axes. The default is 0 to count - 1. */
nnpar_status np_list_resolve_axes(const np_call *call, const np_list *axes, size_t count,
                                  int *resolved);

/* Returns a shape with only unknown dimensions. `rank` may also be unknown. */
np_shape np_make_unknown_shape(int rank, int64_t unknown);

/* Returns whether two shapes can be equal. An unknown rank matches any shape. */
bool np_can_shapes_match(const np_shape *a, const np_shape *b);

/* Returns whether `actual` can be unidirectionally broadcast to `shape`. */
bool np_can_broadcast_to(const np_shape *actual, const np_shape *shape);

/* These four checks succeed if the optional input `input` is absent. */
nnpar_status np_require_type(const np_call *call, int input, unsigned types);

nnpar_status np_require_rank(const np_call *call, int input, int min, int max);

nnpar_status np_require_shape(const np_call *call, int input, np_shape shape);

nnpar_status np_require_broadcast_to(const np_call *call, int input, const np_shape *shape);

/* Returns whether the elements of input 0 are known and include `needle`, which may be NaN. */
bool np_input_contains(const np_call *call, double needle);

#define NP_NAN_DEVIATION                                                                       \
    "the input contains NaN, for which the specification defines no result; ONNX Runtime may " \
    "ignore it, and nnparity propagates it"

/* Normalizes a possibly negative `index` and checks its bounds. */
nnpar_status np_resolve_index(const np_call *call, int64_t index, int64_t length,
                              int64_t *position);

#endif
