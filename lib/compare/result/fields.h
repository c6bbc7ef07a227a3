/* Describes the fields of a comparison's records, for the JSON report and for the messages of
 * distributed comparisons. */
#ifndef NP_COMPARE_RESULT_FIELDS_H
#define NP_COMPARE_RESULT_FIELDS_H

#include <stddef.h>

/* fields.c maps each to its C type. "Related" is the member at np_field.related_offset. */
typedef enum np_field_type {
    NP_FIELD_BOOL,
    NP_FIELD_INT_FLAG,
    NP_FIELD_SIZE,
    NP_FIELD_UINT64,
    NP_FIELD_OPTIONAL_INDEX, /* -1 for none */
    NP_FIELD_DOUBLE,
    NP_FIELD_OPTIONAL_DOUBLE, /* valid only if the related int is nonzero */
    NP_FIELD_DATUM,           /* a double that is redacted as tensor data */
    NP_FIELD_STRING,
    NP_FIELD_SENTENCE, /* a string with redaction marks */
    NP_FIELD_OPTIONAL_SENTENCE,
    NP_FIELD_DTYPE,
    NP_FIELD_LAYER_STATE,
    NP_FIELD_UNDECIDABLE_REASON,
    NP_FIELD_SHAPE,
    NP_FIELD_OPTIONAL_NODE,
    NP_FIELD_VALUE,            /* JSON also names its producer */
    NP_FIELD_NODE_OUTPUT,      /* JSON also names the related node */
    NP_FIELD_LAYER,            /* points to a layer of the same comparison */
    NP_FIELD_METRICS,          /* NULL, or points to the related storage */
    NP_FIELD_NODE_LIST,        /* related: its length */
    NP_FIELD_EXPLANATION_LIST, /* related: its length */
    NP_FIELD_HYPOTHESIS        /* only in np_finding_record */
} np_field_type;

/* The JSON object that holds a field: that of the record, or one nested in it. */
typedef enum np_field_group {
    NP_GROUP_RECORD,
    NP_GROUP_CULPRIT,
    NP_GROUP_CAUSE
} np_field_group;

typedef struct np_field {
    np_field_type type;
    size_t offset;
    const char *json_key; /* NULL if JSON omits the field */
    np_field_group group;
    size_t related_offset;
} np_field;

/* JSON lists the fields in table order, and messages in offset order. */
typedef struct np_field_table {
    const np_field *fields;
    size_t field_count;
    size_t public_size; /* of the public struct at the start of the record */
} np_field_table;

extern const np_field_table np_metrics_fields;     /* nnpar_metrics */
extern const np_field_table np_layer_fields;       /* np_layer_record */
extern const np_field_table np_explanation_fields; /* nnpar_explanation */
extern const np_field_table np_finding_fields;     /* np_finding_record */

#endif
