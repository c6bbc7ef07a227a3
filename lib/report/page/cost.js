// Renders what the target's errors cost the task, for the first screen.

function describeOutputCost(output) {
  const metrics = getTaskMetrics(output);
  const { task, agreement, reference_accuracy: before, target_accuracy: after } = metrics;
  const sqnr = output.sqnr_db;
  const layer = layersByOutput.get(output.name);
  const parts = flattenChildren([
    agreement !== null && `${getMetricName(metrics)} ${formatAgreement(task, agreement)}`,
    before !== null && `accuracy ${formatPercent(before)} → ${formatPercent(after)}`,
    sqnr !== null && (sqnr >= EXACT_DB ? "identical" : `SQNR ${formatDecibels(sqnr)}`),
  ]);
  if (parts.length) {
    return parts.join(" · ");
  }
  if (layer?.accumulated === Infinity) {
    return layer.source.accumulated ? "differs in NaN or Inf" : "has another shape";
  }
  return { missing: `not in the ${TARGET_NOUN}`, passes: "agrees", fails: "differs" }[output.state] ?? "not evaluated";
}

const isOutputFailing = (output) => output.state === "fails" || output.usable === false;

function renderOutputCosts(outputs, hint) {
  const maxListed = 3;
  const getRank = (output) => (isOutputFailing(output) ? -1 : getTaskMetrics(output).agreement ?? 1);
  const listed = outputs.slice().sort((a, b) => getRank(a) - getRank(b)).slice(0, maxListed);
  return [
    listed.map((output) => createHtml("div", { class: "cost" },
      createHtml("div", {}, createHtml("code", {}, output.name), isOutputFailing(output) && createTag("fails")),
      createHtml("strong", {}, describeOutputCost(output)))),
    createHint(hint, outputs.length > maxListed && ` These are the worst ${maxListed} of ${outputs.length} outputs.`),
  ];
}

function renderRepairCost(repair) {
  const { before, [repair.evaluated_model]: after, held_out_samples: sampleCount } = repair;
  const createChange = (name, field, format) => (after[field] !== null) && createHtml("div", { class: "cost" },
    createHtml("div", {}, name), createHtml("strong", {}, `${format(before[field])} → ${format(after[field])}`));
  return [
    createChange("Agreement", "agreement", formatPercent),
    createChange("SQNR", "sqnr_db", formatDecibels),
    createHint(`Before and after the repair, on ${formatCount(sampleCount, "held-out sample")}.`),
  ];
}

function renderCost() {
  if (report.repair) {
    return renderRepairCost(report.repair);
  }
  const isMasked = findings[0]?.output_error === 0;
  return renderOutputCosts(report.outputs, `Against the ${isQuantization ? "float" : "original"} model's outputs.` +
    (isMasked ? " On this input, this fault alone does not change them." : ""));
}
