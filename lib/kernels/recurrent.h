/* One direction of a recurrent layer. Gates and weights are in ONNX's order. */
#ifndef NP_KERNELS_RECURRENT_H
#define NP_KERNELS_RECURRENT_H

#include "kernels/array.h"

typedef enum np_cell_kind {
    NP_RNN_CELL,
    NP_GRU_CELL,
    NP_LSTM_CELL
} np_cell_kind;

constexpr int NP_MAX_GATE_FUNCTIONS = 3;

typedef struct np_gate_function {
    double (*apply)(double x, double alpha, double beta);
    double alpha;
    double beta;
} np_gate_function;

/* Row strides between time steps and between samples. */
typedef struct np_sequence_layout {
    int64_t step;
    int64_t sample;
} np_sequence_layout;

typedef struct np_recurrence {
    np_cell_kind kind;
    int64_t gates;
    int64_t steps;
    int64_t batch;
    int64_t inputs;
    int64_t hidden;
    bool reverse;
    bool linear_before_reset;
    bool input_forget;
    double clip; /* bounds the input of every function; may be infinite */
    np_gate_function functions[NP_MAX_GATE_FUNCTIONS];
    const int64_t *lengths; /* of each sample, at most `steps` */
    np_array x;
    np_array w;
    np_array r;
    np_array y; /* zero beyond a sample's length */
    np_sequence_layout x_layout;
    np_sequence_layout y_layout;
    /* The remaining arrays are optional. The final states of a zero-length sample are zero. */
    np_array bias;
    np_array peepholes;
    np_array initial_hidden;
    np_array initial_cell;
    np_array final_hidden;
    np_array final_cell;
    int64_t state_stride; /* rows from one sample's state to the next */
} np_recurrence;

nnpar_status np_run_recurrent_layer(const np_workspace *workspace, const np_recurrence *layer);

#endif
