/* Creates the JUnit test cases of compare, quantize and repair. */
#include "report/junit.h"

#include "compare/result/comparison.h"
#include "quant/quantization.h"
#include "quant/repair.h"
#include "report/comparison_parts.h"
#include "report/tasks.h"

/* With a baseline, only its own cases and the verdict fail. */
static void add_gated_case(np_junit *junit, const np_gate *gate, np_test_case test)
{
    if (gate && test.result == NP_TEST_FAILED) {
        test.result = NP_TEST_SKIPPED;
    }
    np_junit_add_case(junit, &test);
}

static void add_output_case(np_junit *junit, const nnpar_comparison *comparison, size_t index)
{
    static const np_test_result results[] = {NP_TEST_PASSED, NP_TEST_FAILED, NP_TEST_SKIPPED,
                                             NP_TEST_SKIPPED};
    const np_output_record *output = &comparison->outputs[index];
    np_text message = {.ctx = junit->cases.ctx};
    np_text_append_task_metrics(&message, comparison->evaluation, index);
    junit->cases.status = message.status != NNPAR_OK ? message.status : junit->cases.status;
    if (comparison->evaluation->outputs[index].metrics.sample_count > 0) {
        add_gated_case(junit, comparison->gate,
                       (np_test_case){"outputs", output->value->name, results[output->state],
                                      output->task, message.data});
    }
    np_free(message.data);
}

static void add_layer_case(np_junit *junit, const nnpar_comparison *comparison,
                           const nnpar_layer *layer)
{
    np_test_case test = {"layers", layer->value->name, .message = layer->note};
    if (layer->state == NNPAR_LAYER_UNCHECKED) {
        test.result = NP_TEST_SKIPPED;
    } else if (layer->state == NNPAR_LAYER_DIVERGES) {
        test.result = NP_TEST_FAILED;
        test.type = "diverges";
    }
    for (size_t i = 0; i < comparison->finding_count; i++) {
        const nnpar_finding *finding = &comparison->findings[i].finding;
        if (finding->layer->value == layer->value) {
            test = (np_test_case){"layers", test.name, NP_TEST_FAILED, finding->cause,
                                  finding->detail};
        }
    }
    const char *vendor_name = np_get_vendor_layer_name(comparison, layer);
    char name[NP_MESSAGE_SIZE];
    if (vendor_name) {
        np_format(name, sizeof name, "%s (%s)", test.name, vendor_name);
        test.name = name;
    }
    add_gated_case(junit, comparison->gate, test);
}

static void add_stage_case(np_junit *junit, const nnpar_comparison *comparison,
                           const np_stage *stage)
{
    const nnpar_finding *first = np_get_first_finding(stage->comparison);
    np_test_case test = {"stages", stage->label};
    if (first) {
        test = (np_test_case){"stages", stage->label, NP_TEST_FAILED, first->cause, first->detail};
    } else if (stage->misses_faulty_node) {
        test.result = NP_TEST_SKIPPED;
        test.message = "its dump doesn't reach the faulty node";
    } else if (stage->comparison->inconclusive_reason) {
        test.result = NP_TEST_SKIPPED;
        test.message = stage->comparison->inconclusive_reason;
    }
    add_gated_case(junit, comparison->gate, test);
}

static bool has_layer(const nnpar_comparison *comparison, const nnpar_value *value)
{
    for (size_t i = 0; i < comparison->layer_count; i++) {
        if (comparison->layers[i].layer.value == value) {
            return true;
        }
    }
    return false;
}

void np_junit_add_comparison(np_junit *junit, const nnpar_comparison *comparison)
{
    const nnpar_finding *first = np_get_first_finding(comparison);
    /* CI systems count a skipped test as a pass, so an inconclusive verdict is a failure. */
    bool is_inconclusive = comparison->verdict == NNPAR_VERDICT_INCONCLUSIVE;
    bool passes = comparison->gate ? comparison->gate->result.passes && !is_inconclusive
                                   : np_is_target_verified(comparison);
    np_junit_add_verdict(junit, "verdict", np_get_test_result(!passes),
                         first             ? first->cause
                         : is_inconclusive ? "inconclusive"
                                           : "regression");
    np_junit_add_baseline(junit, comparison->gate);
    for (size_t i = 0; i < comparison->stage_count; i++) {
        add_stage_case(junit, comparison, &comparison->stages[i]);
    }
    for (size_t i = 0; i < comparison->layer_count; i++) {
        add_layer_case(junit, comparison, &comparison->layers[i].layer);
    }
    for (size_t i = 0; i < comparison->graph->output_count; i++) {
        const nnpar_value *output = comparison->graph->outputs[i].value;
        if (!has_layer(comparison, output)) {
            np_junit_add_case(junit, &(np_test_case){"layers", output->name, NP_TEST_SKIPPED,
                                                     .message = "the dump lacks this output"});
        }
        add_output_case(junit, comparison, i);
    }
}

void np_junit_add_quantization(np_junit *junit, const nnpar_quantization *result)
{
    bool fails =
        result->gate ? !result->gate->result.passes : result->verdict == NNPAR_VERDICT_DIVERGED;
    np_junit_add_verdict(junit, "verdict", np_get_test_result(fails),
                         result->finding_count > 0 ? result->findings[0].finding.cause : nullptr);
    for (size_t i = 0; i < result->evaluation.quality.output_count; i++) {
        const nnpar_quantized_output *output = &result->outputs[i];
        np_test_case test = {
            "outputs", output->name, np_get_test_result(!output->usable), "unusable",
            output->collapse ? output->collapse : "its SQNR is below the threshold"};
        if (result->evaluation.quality.outputs[i].task.kind == NP_TASK_SELECTION) {
            test.result = NP_TEST_SKIPPED;
            test.message =
                "the output is a sequence or is selected by rank, so it is not evaluated";
        }
        add_gated_case(junit, result->gate, test);
    }
    for (size_t i = 0; i < result->finding_count; i++) {
        const nnpar_quantized_finding *finding = &result->findings[i].finding;
        add_gated_case(junit, result->gate,
                       (np_test_case){"findings", finding->output->name, NP_TEST_FAILED,
                                      finding->cause, finding->detail, finding->remedy});
    }
    np_junit_add_baseline(junit, result->gate);
}

void np_junit_add_repair(np_junit *junit, const nnpar_repair_result *repair)
{
    bool met = nnpar_repair_meets_goal(repair);
    np_junit_add_case(junit, &(np_test_case){"summary", "goal", np_get_test_result(!met), "missed",
                                             "the repair misses its goal",
                                             met ? nullptr : junit->summary.data});
    np_junit_add_case(
        junit, &(np_test_case){"summary", "equivalence",
                               np_get_equivalence_test_result(repair->verification.equivalence),
                               "different", repair->verification.reason});
}
