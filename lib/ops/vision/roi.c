/* Implements RoiAlign and MaxRoiPool. */
#include "kernels/roi.h"
#include "kernels/grid_sample.h"
#include "ops/operands.h"

#include <math.h>

enum {
    CORNERS = 4,               /* x1, y1, x2, y2 */
    MAX_SAMPLE_COUNT = 1 << 24 /* per region; bounds the run time for oversized boxes */
};

typedef struct {
    int64_t bins[2];
    double scale;
    int64_t sampling_ratio;
    bool maximum;
    bool half_pixel;
} roi_params;

static nnpar_status decode_roi_align(np_call *call)
{
    int mode;
    int transformation;
    NP_TRY(np_read_enum_attribute(call, "mode", "avg max", &mode));
    NP_TRY(np_read_enum_attribute(call, "coordinate_transformation_mode",
                                  "half_pixel output_half_pixel", &transformation));
    bool supports_half_pixel =
        call->node->opset >= 16 || np_find_attribute(call, "coordinate_transformation_mode");
    roi_params *params = call->params;
    *params = (roi_params){
        .bins = {np_get_int_attribute(call, "output_height", 1),
                 np_get_int_attribute(call, "output_width", 1)},
        .scale = np_get_float_attribute(call, "spatial_scale", 1),
        .sampling_ratio = np_get_int_attribute(call, "sampling_ratio", 0),
        .maximum = mode == 1,
        .half_pixel = supports_half_pixel && transformation == 0,
    };
    return params->sampling_ratio < 0
               ? NP_MALFORMED(call, "attribute 'sampling_ratio' must be non-negative, got %lld",
                              (long long)params->sampling_ratio)
               : np_require_type(call, 2, NP_INTEGER);
}

static nnpar_status decode_max_roi_pool(np_call *call)
{
    np_list bins;
    NP_TRY(np_read_required_list(call, "pooled_shape", NP_NO_INPUT, &bins));
    if (bins.count != 2) {
        return NP_MALFORMED(call, "attribute 'pooled_shape' must have 2 entries, got %zu",
                            bins.count);
    }
    *(roi_params *)call->params = (roi_params){{bins.ints[0], bins.ints[1]},
                                               np_get_float_attribute(call, "spatial_scale", 1)};
    return NNPAR_OK;
}

/* The batch index of each region is in input 2 (RoiAlign) or precedes the corners (MaxRoiPool). */
static nnpar_status infer_roi(np_call *call)
{
    const roi_params *params = call->params;
    if (params->bins[0] < 1 || params->bins[1] < 1) {
        return NP_MALFORMED(call, "the output height and width must be positive, got %lld and %lld",
                            (long long)params->bins[0], (long long)params->bins[1]);
    }
    NP_TRY(np_require_rank(call, 0, 4, 4));
    NP_TRY(np_require_rank(call, 1, 2, 2));
    int64_t count = call->in[1]->shape.dims[0];
    NP_TRY(np_require_shape(call, 1, (np_shape){2, {count, call->in[2] ? CORNERS : CORNERS + 1}}));
    call->out[0].shape =
        (np_shape){4, {count, call->in[0]->shape.dims[1], params->bins[0], params->bins[1]}};
    return np_require_shape(call, 2, (np_shape){1, {count}});
}

/* Computes a region's start and size on axis `k` from its scaled first and last coordinates. */
typedef nnpar_status axis_planner(const np_call *call, int k, double first, double last,
                                  np_region *region);

static nnpar_status plan_roi_align_axis(const np_call *call, int k, double first, double last,
                                        np_region *region)
{
    const roi_params *params = call->params;
    const nnpar_tensor *x = call->x[0];
    double shift = params->half_pixel ? 0.5 : 0;
    region->start[k] = np_round_to_precision(x, first - shift);
    double size =
        np_round_to_precision(x, np_round_to_precision(x, last - shift) - region->start[k]);
    region->size[k] = params->half_pixel ? size : fmax(size, 1);
    double bins = (double)params->bins[k];
    double samples = params->sampling_ratio
                         ? (double)params->sampling_ratio
                         : fmax(ceil(np_round_to_precision(x, region->size[k] / bins)), 0);
    double outer_sample_count =
        k == 0 ? 1 : (double)NP_MAX(region->samples[0] * params->bins[0], 1);
    if (samples * bins * outer_sample_count > (double)MAX_SAMPLE_COUNT) {
        return NP_UNSUPPORTED(call,
                              "a region requires %g samples; expected at most %d; check input "
                              "'rois' and attribute 'sampling_ratio'",
                              samples * bins * outer_sample_count, MAX_SAMPLE_COUNT);
    }
    region->samples[k] = (int64_t)samples;
    return NNPAR_OK;
}

static nnpar_status plan_roi_pool_axis(const np_call *, int k, double first, double last,
                                       np_region *region)
{
    region->start[k] = round(first);
    region->size[k] = fmax(round(last) - round(first) + 1, 1);
    return NNPAR_OK;
}

static nnpar_status read_region(const np_call *call, size_t index, axis_planner *plan_axis,
                                np_region *region)
{
    const roi_params *params = call->params;
    const nnpar_tensor *boxes = call->x[1];
    size_t offset = (index + 1) * (size_t)boxes->shape.dims[1] - CORNERS;
    region->image =
        call->x[2] ? np_tensor_get_int(call->x[2], index) : np_tensor_get_int(boxes, offset - 1);
    if (region->image < 0 || region->image >= call->x[0]->shape.dims[0]) {
        return NP_MALFORMED(call, "region %zu has batch index %lld; expected an index in [0, %lld)",
                            index, (long long)region->image, (long long)call->x[0]->shape.dims[0]);
    }
    for (int k = 0; k < 2; k++) {
        double first = np_round_to_precision(
            boxes, np_tensor_get_double(boxes, offset + 1 - (size_t)k) * params->scale);
        double last = np_round_to_precision(
            boxes, np_tensor_get_double(boxes, offset + 3 - (size_t)k) * params->scale);
        if (!isfinite(last - first)) {
            return NP_MALFORMED(call,
                                "region %zu of input 'rois' must have finite coordinates after "
                                "scaling, got %g and %g",
                                index, first, last);
        }
        NP_TRY(plan_axis(call, k, first, last, region));
    }
    return NNPAR_OK;
}

static nnpar_status run_roi(np_call *call)
{
    const roi_params *params = call->params;
    bool is_roi_align = call->op->decode == decode_roi_align;
    size_t count = (size_t)call->y[0]->shape.dims[0];
    np_region *regions;
    NP_CALL_NEW(call, regions, count);
    for (size_t i = 0; i < count; i++) {
        NP_TRY(read_region(call, i, is_roi_align ? plan_roi_align_axis : plan_roi_pool_axis,
                           &regions[i]));
    }
    np_roi_job job = {regions, params->maximum, call->x[0], call->y[0]};
    return is_roi_align ? np_run_roi_align(call->ctx, &job) : np_run_roi_max_pool(call->ctx, &job);
}

static const np_op ops[] = {
    {"MaxRoiPool", 2, 2, NP_FLOATING, "pooled_shape:I spatial_scale:f", decode_max_roi_pool,
     infer_roi, run_roi, sizeof(roi_params), 0, NP_ALL_INPUTS, .layout = {NP_PROPAGATE_IMAGE, 1},
     .range_rule = NP_RANGE_MIXING},
    {"RoiAlign", 3, 3, NP_FLOATING,
     "coordinate_transformation_mode:s mode:s output_height:i output_width:i sampling_ratio:i "
     "spatial_scale:f",
     decode_roi_align, infer_roi, run_roi, sizeof(roi_params), 0, 1 << 1,
     .layout = {NP_PROPAGATE_IMAGE, 1}, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(roi, ops);
