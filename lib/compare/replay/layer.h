/* The tensors of one dumped layer, while it is measured or explained. */
#ifndef NP_COMPARE_REPLAY_LAYER_H
#define NP_COMPARE_REPLAY_LAYER_H

#include "compare/replay/comparer.h"

typedef struct np_layer_check {
    np_comparer *comparer;
    const nnpar_value *value;
    np_layer_record *record;
    nnpar_tensor *recomputed; /* from the target's inputs; NULL if that fails */
    nnpar_tensor *stored;     /* as stored in the dump */
    nnpar_tensor *dumped;     /* in the model's layout and scale */
    bool shape_matches;       /* has the shape of `recomputed` */
    np_difference isolated;
    nnpar_tensor *raw;       /* the unscaled integers of `dumped`, if any */
    np_scaling scaling;      /* fitted to `raw` */
    np_qparams_list qparams; /* of `dumped`, if the target quantized it */
    bool is_open;            /* see np_open_layer() */
} np_layer_check;

/* After the traversal: reads the layer of `record`, and recomputes it. Until `check` is cleared,
 * its region is the current one. `check` must be zero-initialized. */
nnpar_status np_open_layer(np_comparer *comparer, np_layer_record *record, np_layer_check *check);
void np_layer_check_clear(np_layer_check *check);

/* Sets `recomputed` by a replay, and updates what depends on it. */
nnpar_status np_recompute_layer(np_layer_check *check);

/* Sets `dumped` from `stored`, in the layout and scale that match `reference`. */
nnpar_status np_decode_stored_tensor(np_layer_check *check, const nnpar_tensor *reference,
                                     bool is_raw, np_tensor_layout *layout);

/* Sets `scaling`, `dumped` and `qparams` by fitting `raw` to `reference`. */
nnpar_status np_dequantize_raw(np_layer_check *check, const nnpar_tensor *reference);

/* Copies `qparams` to the check, or the check's scales to the value's state. */
nnpar_status np_set_layer_qparams(np_layer_check *check, const np_qparams_list *qparams);
nnpar_status np_store_layer_qparams(const np_layer_check *check);

#endif
