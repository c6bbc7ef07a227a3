/* Computes batched matrix products. */
#include "kernels/matmul.h"

#include "kernels/gemm.h"
#include "kernels/vector.h"

#include <string.h>

/* A product is thin if a dimension is at most this. OpenBLAS's packing then costs too much. */
constexpr int64_t MAX_THIN_LENGTH = 256;
constexpr int64_t MIN_THIN_LENGTH = 8;
constexpr int64_t PANEL_SIZE = 32768;
constexpr int64_t PANEL_DEPTH = 256;
constexpr int64_t MAX_BLOCK_ROWS = 384;
constexpr int64_t MAX_THIN_DEPTH = 1 << 16;

typedef struct {
    const np_matmul *matmul;
    const np_vector_table *vectors;
    np_product steps; /* its data pointers are unset */
    np_tiling tiling;
    float *panels; /* one for each worker, in a thin product */
} matmul_job;

/* Returns the operand's batch index for output batch `index`. */
static int64_t get_broadcast_index(const np_shape *operand, const np_shape *result, int64_t index)
{
    int64_t found = 0;
    int64_t stride = 1;
    for (int back = 1; back <= operand->rank; back++) {
        int64_t length = result->dims[result->rank - back];
        int64_t operand_length = operand->dims[operand->rank - back];
        found += operand_length == 1 ? 0 : index % length * stride;
        stride *= operand_length;
        index /= length;
    }
    return found;
}

static int64_t get_a_offset(const np_matmul *p, int64_t result)
{
    return get_broadcast_index(&p->a_batch, &p->y_batch, result) * p->m * p->k;
}

static int64_t get_b_offset(const np_matmul *p, int64_t result)
{
    return get_broadcast_index(&p->b_batch, &p->y_batch, result) * p->k * p->n;
}

static np_product get_block(const matmul_job *run, const np_panel_block *block)
{
    const np_matmul *p = run->matmul;
    np_product product = run->steps;
    product.a.data = (const float *)p->a->data + get_a_offset(p, block->result);
    product.b.data = (const float *)p->b->data + get_b_offset(p, block->result);
    product.c.data = (const float *)p->y->data + block->result * p->m * p->n;
    return np_get_product_block(&product, block->row, block->rows, block->column, block->columns);
}

static void multiply_block(void *job, size_t task, size_t)
{
    const matmul_job *run = job;
    const np_matmul *p = run->matmul;
    const np_tiling *tiling = &run->tiling;
    int64_t column = (int64_t)task % tiling->column_blocks * tiling->columns;
    int64_t row = (int64_t)task / tiling->column_blocks % tiling->row_blocks * tiling->rows;
    int64_t result = (int64_t)task / tiling->column_blocks / tiling->row_blocks;
    np_product block =
        get_block(run, &(np_panel_block){result, row, tiling->rows, column, tiling->columns});
    for (int64_t i = 0; i < block.m && p->beta != 1; i++) {
        float *line = (float *)block.c.data + i * p->n;
        if (p->bias) {
            memcpy(line, p->bias + column, (size_t)block.n * sizeof *line);
        } else if (p->beta == 0) {
            run->vectors->fill(0, line, (size_t)block.n);
        } else {
            run->vectors->rescale(line, 0, p->beta, 0, line, (size_t)block.n);
        }
    }
    np_multiply_add(&block);
    float *y = p->y->data;
    for (int64_t i = 0; i < block.m && !np_is_epilogue_empty(&p->epilogue); i++) {
        run->vectors->finish(&p->epilogue, y, (size_t)(block.c.data + i * p->n - y),
                             (size_t)block.n);
    }
}

static void pack_b(const matmul_job *run, np_matrix b, int64_t k, int64_t n, float *panel)
{
    if (b.column_step == 1) {
        run->vectors->pack_panels(b.data, b.row_step, k, n, panel);
        return;
    }
    for (int64_t column = 0; column < n; column += NP_PANEL) {
        if (n - column < NP_PANEL) {
            run->vectors->fill(0, panel + column * k, (size_t)(k * NP_PANEL));
        }
        run->vectors->transpose_block(b.data + column * b.column_step, b.column_step,
                                      panel + column * k, NP_PANEL, k,
                                      NP_MIN(n - column, NP_PANEL));
    }
}

static int64_t get_panel_depth(const np_matmul *p)
{
    return np_divide_up(p->k, np_divide_up(p->k, PANEL_DEPTH));
}

static void multiply_thin_block(const matmul_job *run, const np_panel_block *position, float *panel)
{
    const np_matmul *p = run->matmul;
    np_product block = get_block(run, position);
    np_panel_product product = {block.m,
                                block.n,
                                .a_pitch = p->k,
                                .b = panel,
                                .b_pitch = NP_PANEL,
                                .c = (float *)block.c.data,
                                .c_pitch = p->n,
                                .y = p->y->data,
                                .next_pitch = p->n,
                                .next_panel_step = NP_PANEL};
    int64_t depth = get_panel_depth(p);
    for (int64_t first = 0; first < p->k; first += depth) {
        bool accumulates = first > 0 || p->beta != 0;
        bool is_last = first + depth >= p->k;
        np_matrix b = block.b;
        b.data += first * b.row_step;
        product.k = NP_MIN(depth, p->k - first);
        product.a = block.a.data + first;
        product.panel_step = product.k * NP_PANEL;
        product.partial_sums =
            accumulates ? product.c : (p->bias ? p->bias + position->column : nullptr);
        product.partial_pitch = accumulates ? p->n : 0;
        product.epilogue = is_last ? &p->epilogue : nullptr;
        if (!p->b_transposed) {
            product.next_b = is_last ? block.b.data + block.n : b.data + depth * b.row_step;
        }
        pack_b(run, b, product.k, block.n, panel);
        run->vectors->multiply(&product);
    }
}

static void multiply_thin_blocks(void *job, size_t begin, size_t end, size_t worker)
{
    const matmul_job *run = job;
    for (size_t task = begin; task < end; task++) {
        np_panel_block block =
            np_get_panel_block(&run->tiling, run->matmul->m, run->matmul->n, task);
        multiply_thin_block(run, &block, run->panels + worker * PANEL_SIZE);
    }
}

static bool is_thin(const matmul_job *run)
{
    const np_matmul *p = run->matmul;
    int64_t min_length = NP_MIN(NP_MIN(p->m, p->n), p->k);
    return run->vectors->multiplies_faster && min_length >= MIN_THIN_LENGTH &&
           min_length <= MAX_THIN_LENGTH && p->k <= MAX_THIN_DEPTH && !p->a_transposed &&
           p->alpha == 1 && (p->beta == 0 || p->beta == 1);
}

static nnpar_status multiply_thin(nnpar_context *ctx, matmul_job *run, int64_t results)
{
    const np_matmul *p = run->matmul;
    NP_ALLOCATED(ctx, run->panels,
                 np_get_scratch(ctx, np_get_worker_count(ctx) * PANEL_SIZE, sizeof(float)));
    int64_t row_blocks = np_divide_up(p->m, MAX_BLOCK_ROWS);
    if (row_blocks > 1) {
        int64_t workers = (int64_t)np_get_worker_count(ctx);
        row_blocks = np_divide_up(row_blocks, workers) * workers;
    }
    int64_t rows = np_divide_up(p->m, row_blocks);
    run->tiling = np_plan_panels(ctx, results * row_blocks, rows, p->n,
                                 PANEL_SIZE / get_panel_depth(p) / NP_PANEL * NP_PANEL);
    run->tiling.row_blocks = np_divide_up(p->m, run->tiling.rows);
    np_run_parallel_ranges(ctx,
                           (size_t)(results * run->tiling.row_blocks * run->tiling.column_blocks),
                           (size_t)(run->tiling.rows * run->tiling.columns * p->k / NP_PANEL),
                           multiply_thin_blocks, run);
    return NNPAR_OK;
}

/* `count` adjacent elements of one output row. */
typedef struct {
    int64_t a_at;
    int64_t b_at;
    int64_t y_at;
    size_t count;
} strip;

static void accumulate_floats(const matmul_job *run, const strip *part, double *sums)
{
    const np_matmul *p = run->matmul;
    for (int64_t j = 0; j < p->k; j++) {
        double row[NP_CHUNK];
        double factor =
            np_tensor_get_double(p->a, (size_t)(part->a_at + j * run->steps.a.column_step));
        np_load_doubles(p->b->dtype, p->b->data, part->b_at + j * run->steps.b.row_step,
                        run->steps.b.column_step, part->count, row);
        for (size_t i = 0; i < part->count; i++) {
            sums[i] += factor * row[i];
        }
    }
}

static void multiply_floats(const matmul_job *run, const strip *part)
{
    const np_matmul *p = run->matmul;
    double sums[NP_CHUNK] = {0};
    accumulate_floats(run, part, sums);
    for (size_t i = 0; i < part->count; i++) {
        size_t at = (size_t)part->y_at + i;
        double scaled_y = p->beta == 0 ? 0 : p->beta * np_tensor_get_double(p->y, at);
        np_tensor_set_double(p->y, at, p->alpha * sums[i] + scaled_y);
    }
}

static void multiply_ints(const matmul_job *run, const strip *part)
{
    const np_matmul *p = run->matmul;
    int64_t sums[NP_CHUNK] = {0};
    if (p->beta != 0) {
        np_load_ints(p->y->dtype, p->y->data, part->y_at, 1, part->count, sums);
    }
    for (int64_t j = 0; j < p->k; j++) {
        int64_t row[NP_CHUNK];
        uint64_t factor =
            (uint64_t)np_tensor_get_int(p->a, (size_t)(part->a_at + j * run->steps.a.column_step));
        np_load_ints(p->b->dtype, p->b->data, part->b_at + j * run->steps.b.row_step,
                     run->steps.b.column_step, part->count, row);
        for (size_t i = 0; i < part->count; i++) {
            sums[i] = (int64_t)((uint64_t)sums[i] + factor * (uint64_t)row[i]);
        }
    }
    np_store_ints(p->y->dtype, p->y->data, part->y_at, 1, part->count, sums);
}

static void multiply_rows_exactly(void *job, size_t begin, size_t end, size_t)
{
    const matmul_job *run = job;
    const np_matmul *p = run->matmul;
    bool is_integer =
        !np_dtype_is(p->y->dtype, NP_FLOATING) && p->alpha == 1 && (p->beta == 0 || p->beta == 1);
    for (int64_t row = (int64_t)begin; row < (int64_t)end; row++) {
        for (int64_t column = 0; column < p->n; column += NP_CHUNK) {
            strip part = {
                .a_at = get_a_offset(p, row / p->m) + row % p->m * run->steps.a.row_step,
                .b_at = get_b_offset(p, row / p->m) + column * run->steps.b.column_step,
                .y_at = row * p->n + column,
                .count = (size_t)NP_MIN(p->n - column, NP_CHUNK),
            };
            (is_integer ? multiply_ints : multiply_floats)(run, &part);
        }
    }
}

static np_matrix make_dense_matrix(int64_t rows, int64_t columns, bool stored_transposed)
{
    return stored_transposed ? (np_matrix){nullptr, 1, rows} : (np_matrix){nullptr, columns, 1};
}

/* Returns the number of results. With a single b, it stacks the a's, since that is faster. */
static int64_t plan_job(const nnpar_context *ctx, np_matmul *p, matmul_job *run)
{
    int64_t results = np_shape_count_elements(&p->y_batch);
    if (np_shape_count_elements(&p->b_batch) == 1 && !p->a_transposed) {
        p->m *= results;
        p->a_batch.rank = p->b_batch.rank = p->y_batch.rank = 0;
        results = 1;
    }
    *run = (matmul_job){
        .matmul = p,
        .vectors = np_get_vector_table(ctx),
        .steps = {p->m, p->n, p->k, p->alpha, make_dense_matrix(p->m, p->k, p->a_transposed),
                  make_dense_matrix(p->k, p->n, p->b_transposed),
                  make_dense_matrix(p->m, p->n, false)},
    };
    return results;
}

void np_matmul_run(nnpar_context *ctx, nnpar_tier tier, const np_matmul *matmul)
{
    if (matmul->y->count == 0) {
        return;
    }
    np_matmul p = *matmul;
    matmul_job run;
    int64_t results = plan_job(ctx, &p, &run);
    if (tier == NNPAR_TIER_EXACT || p.y->dtype != NNPAR_FLOAT32) {
        np_run_parallel_ranges(ctx, (size_t)(results * p.m), (size_t)(p.n * p.k),
                               multiply_rows_exactly, &run);
        return;
    }
    run.tiling = np_plan_tiling(ctx, results, p.m, p.n, p.k, p.n);
    np_run_blas_parallel(ctx, (size_t)(results * run.tiling.row_blocks * run.tiling.column_blocks),
                         multiply_block, &run);
}

nnpar_status np_matmul_run_fast(nnpar_context *ctx, const np_matmul *matmul)
{
    np_matmul p = *matmul;
    matmul_job run;
    int64_t results = plan_job(ctx, &p, &run);
    if (p.y->count > 0 && is_thin(&run)) {
        return multiply_thin(ctx, &run, results);
    }
    np_matmul_run(ctx, NNPAR_TIER_FAST, matmul);
    return NNPAR_OK;
}
