/* Dumped tensors that the layer comparison must not see: an application's decisions, and values
 * that depend on a random draw. */
#ifndef NP_JOBS_SAMPLES_WITHHELD_ITEMS_H
#define NP_JOBS_SAMPLES_WITHHELD_ITEMS_H

#include "dumps/pairing.h"
#include "jobs/samples/comparison_set.h"
#include "tasks/quality.h"

/* An output whose tensor is withheld. */
typedef struct np_withheld_output {
    size_t item;                   /* NP_NONE if the output is compared as usual */
    const nnpar_node *random_node; /* on whose undumped values it depends; else it has decisions */
    np_output_task task;
} np_withheld_output;

typedef struct np_withheld_items {
    nnpar_context *ctx;
    np_arena arena;
    nnpar_feed feed; /* the caller's, with the dump's random values; owns `tensors` */
    nnpar_dump *dump;
    np_pairing pairing;
    bool *is_withheld;           /* by item */
    np_withheld_output *outputs; /* this and the next two are by output */
    nnpar_tensor **references;
    nnpar_tensor **decisions;
    const nnpar_value *faulty_draw; /* the first dumped one that lacks its node's distribution */
    /* The first tensor that is fed without a test, and the undumped draw that it depends on. */
    const nnpar_value *untested_value;
    const nnpar_node *untested_source;
    const char *decision_hint; /* why integers are no decisions, or NULL */
} np_withheld_items;

/* withheld_items.c: compares the other items as layers, and adds the withheld outputs. */
nnpar_status np_compare_sample(const np_comparison_set *comparison_set, const nnpar_feed *feed,
                               nnpar_dump *dump, const nnpar_compare_options *options,
                               const nnpar_comparison *known, nnpar_comparison **out);

/* random_values.c */
bool np_has_random_node(const nnpar_graph *graph);
nnpar_status np_withhold_random_values(np_withheld_items *items, nnpar_tier tier);

/* saved_outputs.c */
nnpar_status np_withhold_decisions(np_withheld_items *items, const nnpar_compare_options *options,
                                   bool is_data_set);

#endif
