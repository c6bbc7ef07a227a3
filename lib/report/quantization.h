/* Declares the sections of the quantization report. */
#ifndef NP_REPORT_QUANTIZATION_H
#define NP_REPORT_QUANTIZATION_H

#include "quant/quantization.h"
#include "report/page.h"
#include "report/tasks.h"

/* "minmax", "percentile" or "mse"; NULL if the backend needs no calibration. */
const char *np_get_calibration_name(const nnpar_quantization *result);

/* Appends a line with the name, task metrics and SQNR of an output. */
void np_text_append_output_quality(np_text *text, const np_evaluation *evaluation, size_t index);
void np_text_append_quantization(np_text *text, const nnpar_quantization *result, unsigned flags);

/* Writes the fields into the open object. */
void np_json_write_quantization(np_json *json, const nnpar_quantization *result);

/* See np_page_register_tensor(). */
void np_page_register_quantization_tensors(np_page *page, const nnpar_quantization *result);

/* The parts of np_text_append_quantization() that the brief report of a repair has. */
void np_text_append_quantization_causes(np_text *text, const nnpar_quantization *result,
                                        unsigned flags);
void np_text_append_backend(np_text *text, const nnpar_quantization *result);

/* Names the samples of `evaluation` as `result` does, which may be NULL. */
np_task_report np_create_quantization_task_report(const nnpar_quantization *result,
                                                  const np_evaluation *evaluation);

#endif
