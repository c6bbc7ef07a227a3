/* Computes one direction of an RNN, GRU or LSTM layer. */
#include "kernels/recurrent.h"

typedef struct {
    const np_workspace *workspace;
    const np_recurrence *layer;
    int64_t width;              /* of all gates together */
    np_array projected;         /* x * w, for every step and sample */
    np_array hidden;            /* these have a row for each sample */
    np_array recurrent_product; /* hidden * r, for the gates that use the state without reset */
    np_array reset;             /* GRU state after the reset gate */
    np_array candidate;         /* reset * r */
    double *cells;
    double *sums; /* gate pre-activations */
    double *bias;
    double *peepholes;
    double *state; /* one sample's row of `hidden` */
    double *row;
} recurrent_job;

static double apply_gate_activation(const np_recurrence *layer, int function_index, double x)
{
    const np_gate_function *function = &layer->functions[function_index];
    double lower_bounded = x < -layer->clip ? -layer->clip : x;
    return function->apply(lower_bounded > layer->clip ? layer->clip : lower_bounded,
                           function->alpha, function->beta);
}

/* Excludes a GRU's candidate gate, which depends on the reset gate. */
static int64_t get_direct_width(const recurrent_job *job)
{
    return job->width - (job->layer->kind == NP_GRU_CELL ? job->layer->hidden : 0);
}

static int64_t get_row_index(const np_recurrence *layer, np_sequence_layout layout,
                             int64_t time_step, int64_t sample)
{
    int64_t step = layer->reverse ? layer->lengths[sample] - 1 - time_step : time_step;
    return step * layout.step + sample * layout.sample;
}

static void sum_gate_inputs(const recurrent_job *job, int64_t time_step, int64_t sample)
{
    double *sums = job->sums + sample * job->width;
    int64_t direct = get_direct_width(job);
    int64_t row = get_row_index(job->layer, job->layer->x_layout, time_step, sample);
    np_array_load(job->projected, row * job->width, job->width, sums);
    np_array_load(job->recurrent_product, sample * direct, direct, job->row);
    for (int64_t i = 0; i < job->width; i++) {
        sums[i] += job->bias[i] + (i < direct ? job->row[i] + job->bias[job->width + i] : 0);
    }
}

static void apply_reset_gate(const recurrent_job *job, int64_t sample)
{
    const np_recurrence *layer = job->layer;
    const double *reset_gate = job->sums + sample * job->width + layer->hidden;
    np_array_load(job->hidden, sample * layer->hidden, layer->hidden, job->state);
    for (int64_t i = 0; i < layer->hidden && !layer->linear_before_reset; i++) {
        job->state[i] *= apply_gate_activation(layer, 0, reset_gate[i]);
    }
    np_array_store(job->reset, sample * layer->hidden, layer->hidden, job->state);
}

static void update_rnn(const recurrent_job *job, int64_t sample)
{
    for (int64_t i = 0; i < job->width; i++) {
        job->state[i] = apply_gate_activation(job->layer, 0, job->sums[sample * job->width + i]);
    }
}

static void update_gru(const recurrent_job *job, int64_t sample)
{
    const np_recurrence *layer = job->layer;
    int64_t size = layer->hidden;
    const double *sums = job->sums + sample * job->width;
    np_array_load(job->hidden, sample * size, size, job->state);
    np_array_load(job->candidate, sample * size, size, job->row);
    for (int64_t i = 0; i < size; i++) {
        double recurrent_product = job->row[i] + job->bias[job->width + 2 * size + i];
        if (layer->linear_before_reset) {
            recurrent_product *= apply_gate_activation(layer, 0, sums[size + i]);
        }
        double update_gate = apply_gate_activation(layer, 0, sums[i]);
        double candidate = apply_gate_activation(layer, 1, sums[2 * size + i] + recurrent_product);
        job->state[i] = (1 - update_gate) * candidate + update_gate * job->state[i];
    }
}

static void update_lstm(const recurrent_job *job, int64_t sample)
{
    const np_recurrence *layer = job->layer;
    int64_t size = layer->hidden;
    const double *sums = job->sums + sample * job->width;
    const double *peepholes = job->peepholes;
    double *cell = job->cells + sample * size;
    const np_gate_function *last = &layer->functions[2]; /* as in ONNX Runtime, it isn't clipped */
    for (int64_t i = 0; i < size; i++) {
        double input = apply_gate_activation(layer, 0, sums[i] + peepholes[i] * cell[i]);
        double forget = layer->input_forget
                            ? 1 - input
                            : apply_gate_activation(
                                  layer, 0, sums[2 * size + i] + peepholes[2 * size + i] * cell[i]);
        cell[i] = forget * cell[i] + input * apply_gate_activation(layer, 1, sums[3 * size + i]);
        double output =
            apply_gate_activation(layer, 0, sums[size + i] + peepholes[size + i] * cell[i]);
        job->state[i] = output * last->apply(cell[i], last->alpha, last->beta);
    }
}

static void project_reset_states(const recurrent_job *job)
{
    const np_recurrence *layer = job->layer;
    for (int64_t sample = 0; sample < layer->batch; sample++) {
        apply_reset_gate(job, sample);
    }
    np_array weights = np_array_advance(layer->r, get_direct_width(job) * layer->hidden);
    np_array_multiply(job->workspace,
                      (np_array_product){job->reset, weights, job->candidate, layer->batch,
                                         layer->hidden, layer->hidden, true});
}

static void run_time_step(const recurrent_job *job, int64_t time_step)
{
    static void (*const updates[])(const recurrent_job *, int64_t) = {
        [NP_RNN_CELL] = update_rnn, [NP_GRU_CELL] = update_gru, [NP_LSTM_CELL] = update_lstm};
    const np_recurrence *layer = job->layer;
    int64_t size = layer->hidden;
    np_array_multiply(job->workspace,
                      (np_array_product){job->hidden, layer->r, job->recurrent_product,
                                         layer->batch, get_direct_width(job), size, true});
    for (int64_t sample = 0; sample < layer->batch; sample++) {
        if (time_step < layer->lengths[sample]) {
            sum_gate_inputs(job, time_step, sample);
        }
    }
    if (layer->kind == NP_GRU_CELL) {
        project_reset_states(job);
    }
    for (int64_t sample = 0; sample < layer->batch; sample++) {
        if (time_step < layer->lengths[sample]) {
            updates[layer->kind](job, sample);
            np_array_store(job->hidden, sample * size, size, job->state);
            np_array_store(layer->y,
                           get_row_index(layer, layer->y_layout, time_step, sample) * size, size,
                           job->state);
        }
    }
}

static nnpar_status allocate_buffers(recurrent_job *job)
{
    const np_workspace *workspace = job->workspace;
    const np_recurrence *layer = job->layer;
    size_t width = (size_t)job->width;
    NP_TRY(np_array_new(workspace, layer->steps * layer->batch, job->width, &job->projected));
    NP_TRY(np_array_new(workspace, layer->batch, job->width, &job->recurrent_product));
    NP_TRY(np_array_new(workspace, layer->batch, layer->hidden, &job->hidden));
    NP_TRY(np_array_new(workspace, layer->batch, layer->hidden, &job->reset));
    NP_TRY(np_array_new(workspace, layer->batch, layer->hidden, &job->candidate));
    NP_ARENA_NEW(workspace->ctx, workspace->arena, job->cells,
                 (size_t)(layer->batch * layer->hidden));
    NP_ARENA_NEW(workspace->ctx, workspace->arena, job->sums, (size_t)layer->batch * width);
    NP_ARENA_NEW(workspace->ctx, workspace->arena, job->bias, 2 * width);
    NP_ARENA_NEW(workspace->ctx, workspace->arena, job->peepholes, 3 * (size_t)layer->hidden);
    NP_ARENA_NEW(workspace->ctx, workspace->arena, job->state, (size_t)layer->hidden);
    NP_ARENA_NEW(workspace->ctx, workspace->arena, job->row, width);
    return NNPAR_OK;
}

static void load_states(const recurrent_job *job)
{
    const np_recurrence *layer = job->layer;
    int64_t size = layer->hidden;
    for (int64_t sample = 0; sample < layer->batch; sample++) {
        int64_t at = sample * layer->state_stride * size;
        if (layer->lengths[sample] > 0) {
            np_array_load(layer->initial_hidden, at, size, job->state);
            np_array_store(job->hidden, sample * size, size, job->state);
            np_array_load(layer->initial_cell, at, size, job->cells + sample * size);
        }
    }
}

static void finish_sample(const recurrent_job *job, int64_t sample)
{
    const np_recurrence *layer = job->layer;
    int64_t size = layer->hidden;
    int64_t at = sample * layer->state_stride * size;
    np_array_load(job->hidden, sample * size, size, job->state);
    np_array_store(layer->final_hidden, at, size, job->state);
    np_array_store(layer->final_cell, at, size, job->cells + sample * size);
    np_array_load((np_array){0}, 0, size, job->row);
    for (int64_t step = layer->lengths[sample]; step < layer->steps; step++) {
        int64_t row = step * layer->y_layout.step + sample * layer->y_layout.sample;
        np_array_store(layer->y, row * size, size, job->row);
    }
}

nnpar_status np_run_recurrent_layer(const np_workspace *workspace, const np_recurrence *layer)
{
    recurrent_job job = {
        .workspace = workspace, .layer = layer, .width = layer->gates * layer->hidden};
    NP_TRY(allocate_buffers(&job));
    np_array_load(layer->bias, 0, 2 * job.width, job.bias);
    np_array_load(layer->peepholes, 0, 3 * layer->hidden, job.peepholes);
    load_states(&job);
    np_array_multiply(workspace, (np_array_product){layer->x, layer->w, job.projected,
                                                    layer->steps * layer->batch, job.width,
                                                    layer->inputs, true});
    for (int64_t time_step = 0; time_step < layer->steps; time_step++) {
        run_time_step(&job, time_step);
    }
    for (int64_t sample = 0; sample < layer->batch; sample++) {
        finish_sample(&job, sample);
    }
    return NNPAR_OK;
}
