/* simulate MODEL BACKEND STATISTICS INPUT QDQ.onnx TENSORS.npz
 *
 * Writes a quantization simulation as a QDQ model, and its quantized tensors for one input. */
#include "backends/qdq.h"
#include "quant/evaluator.h"

#include <stdio.h>

enum {
    MODEL = 1,
    BACKEND,
    STATISTICS,
    INPUT,
    QDQ,
    TENSORS,
    ARGUMENT_COUNT
};

typedef struct {
    nnpar_graph *graph;
    nnpar_graph *prepared;
    nnpar_graph *qdq;
    nnpar_backend *backend;
    nnpar_statistics *statistics;
    nnpar_feed *feed;
    nnpar_dump_writer *writer;
    np_simulation simulation;
    nnpar_tensor **values;
} simulation_state;

static nnpar_status write_tensors(nnpar_context *ctx, simulation_state *state)
{
    np_simulation *simulation = &state->simulation;
    NP_NEW(ctx, state->values, state->prepared->value_count);
    NP_TRY(np_simulation_start(simulation, state->feed, NP_SIMULATE_DEVICE, state->values));
    for (size_t i = 0; i < simulation->plan.step_count; i++) {
        NP_TRY(np_simulation_run_step(simulation, i, NP_SIMULATE_DEVICE, state->values));
    }
    for (size_t i = 0; i < state->prepared->value_count; i++) {
        if (simulation->boundaries[i]) {
            NP_TRY(nnpar_dump_writer_add(ctx, state->writer, state->prepared->values[i]->name,
                                         state->values[i]));
        }
    }
    return nnpar_dump_writer_commit(ctx, state->writer);
}

static nnpar_status run_simulation(nnpar_context *ctx, char **arguments, simulation_state *state)
{
    NP_TRY(nnpar_graph_load(ctx, arguments[MODEL], &state->graph));
    NP_TRY(nnpar_backend_open(ctx, arguments[BACKEND], &state->backend));
    NP_TRY(nnpar_statistics_load(ctx, arguments[STATISTICS], &state->statistics));
    nnpar_device device = {sizeof device, state->backend, state->statistics};
    NP_TRY(nnpar_pass_qdq(ctx, state->graph, &device, &state->qdq));
    NP_TRY(nnpar_graph_save(ctx, state->qdq, arguments[QDQ], nullptr));

    NP_TRY(np_prepare_for_device(ctx, state->graph, &state->prepared));
    NP_TRY(nnpar_feed_new(ctx, state->prepared, &state->feed));
    NP_TRY(nnpar_feed_load(ctx, state->feed, nullptr, arguments[INPUT]));
    NP_TRY(np_simulation_open(ctx, state->prepared, state->backend, &state->simulation));
    NP_TRY(np_simulation_calibrate(&state->simulation, state->statistics, NNPAR_CALIBRATION_DEFAULT,
                                   0));
    NP_TRY(nnpar_dump_writer_new(ctx, arguments[TENSORS], &state->writer));
    return write_tensors(ctx, state);
}

int main(int argc, char **argv)
{
    nnpar_context *ctx;
    simulation_state state = {0};
    if (argc != ARGUMENT_COUNT || nnpar_context_new(nullptr, &ctx) != NNPAR_OK) {
        return 2;
    }
    nnpar_blas_set_threads(1);
    nnpar_status status = run_simulation(ctx, argv, &state);
    if (status != NNPAR_OK) {
        fprintf(stderr, "%s\n", nnpar_context_message(ctx));
    }
    np_tensors_free(state.values, state.prepared ? state.prepared->value_count : 0);
    np_simulation_clear(&state.simulation);
    nnpar_dump_writer_free(state.writer);
    nnpar_feed_free(state.feed);
    nnpar_statistics_free(state.statistics);
    nnpar_backend_free(state.backend);
    nnpar_graph_free(state.qdq);
    nnpar_graph_free(state.prepared);
    nnpar_graph_free(state.graph);
    nnpar_context_free(ctx);
    return status == NNPAR_OK ? 0 : 2;
}
