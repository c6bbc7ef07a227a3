// Renders the stage, sample, output and repair sections.

const describeOutcome = ({ culprit, cause, inconclusive_reason: reason }) =>
  (culprit ? `${culprit.node}: ${cause.kind}` : reason ?? "");

// The charts share both axes, so that a layer has the same position in each.
function showStages() {
  const rows = report.stage_layers.map((stage) => stage.map(parseComparedLayer));
  const columnCount = Math.min(rows.length, Math.floor((getContentWidth() + 24) / 304) || 1);
  const layout = {
    width: (getContentWidth() + 24) / columnCount - 24, height: 170, decades: getExponentRange(rows.flat()),
    slots: vertices.length, getSlot: (layer) => verticesByOutput.get(layer.output)?.index ?? 0,
  };
  const describeStage = (stage) =>
    (stage.misses_culprit ? "Its dump doesn't reach the faulty node." : describeOutcome(stage));
  fillSection("stages",
    `The rest of this page shows '${report.stages[report.shown_stage].label}'` +
    (report.broken_stage === null ? "." : ", the first stage that diverges."),
    createHtml("div", { class: "columns" }, report.stages.map((stage, i) =>
      createFigure([stage.label, " ", createTag(stage.verdict)], stage.precision,
        drawErrorChart(rows[i], layout), createHint(describeStage(stage))))),
    createErrorLegend(rows.flat()));
}

// A long list keeps the samples that were analyzed or did not pass.
function showSamples() {
  const maxRows = 100;
  const isNotable = (sample) => sample.is_analyzed || !["match", "noise"].includes(sample.verdict);
  const samples = report.samples.length > maxRows ? report.samples.filter(isNotable).slice(0, maxRows) : report.samples;
  fillSection("samples",
    ["Results per sample. Elsewhere, a layer shows the metrics of its worst sample.",
      samples.length < report.samples.length && ` This lists ${samples.length} of ${report.samples.length}.`],
    createStaticTable([
      { title: "Sample", kind: "name", show: (sample) => sample.name },
      { title: "Verdict", show: (sample) => createTag(sample.verdict) },
      { title: "Reason", isLong: true, show: (sample) => (sample.is_analyzed ? describeOutcome(sample) : "only its outputs were evaluated") },
    ], samples));
}

function showQuantizedOutputs() {
  const createPercentColumn = (title, field) =>
    ({ title, kind: "number", show: (output) => formatPercent(output[field]) });
  const createStateTag = (output) => (output.task === "not judged"
    ? createTag("unchecked") : createTag(output.usable ? "passes" : "fails"));
  fillSection("outputs", "Quantized against float, over all samples.",
    createStaticTable([
      { title: "Output", kind: "name", show: (output) => output.name },
      { title: "State", show: createStateTag },
      { title: "Task", kind: "word", show: (output) => output.metrics?.task ?? output.task },
      { title: "SQNR", kind: "number", show: (output) => formatDecibels(output.sqnr_db) },
      createPercentColumn("Agreement", "agreement"),
      createPercentColumn("Mean IoU", "mean_iou"),
      createPercentColumn("Matched boxes", "matched_boxes"),
      { title: "Failure", show: (output) => output.collapse },
      { title: "Details", isLong: true, show: (output) => describeTaskMetrics(output.metrics) },
    ], report.outputs),
    renderCustomMetrics());
}

function createPrecisionCurve(repair) {
  const required = repair.required_16bit === null ? "" : ` The goal needs up to ${formatPercent(repair.required_16bit)}.`;
  return repair.curve.length > 1 && [
    createHint(`The QDQ model's quality against the fraction of tensors and weights with 16 bits.${required}`),
    drawPrecisionCurve(repair),
    createStaticTable([
      { title: "16 bits for at most", kind: "number", show: (point) => formatPercent(point.max_16bit) },
      { title: "Tensors", kind: "number", show: (point) => `${point.wide_tensor_count} of ${repair.tensor_count}` },
      { title: "Weights", kind: "number", show: (point) => `${point.wide_weight_count} of ${repair.weight_count}` },
      { title: "Agreement", kind: "number", show: (point) => formatPercent(point.agreement) },
      { title: "SQNR", kind: "number", show: (point) => formatDecibels(point.sqnr_db) },
      { title: "Goal", show: (point) => createTag(point.met ? "met" : "missed") },
    ], repair.curve)];
}

function describeAddedLayers(added) {
  const cost = added.reduce((sum, layer) => sum + layer.cost, 0);
  return added.length > 0 &&
    createHint(`Equalization added ${formatCount(added.length, "layer")}, for ${formatPercent(cost)} more multiplications.`);
}

function showRepair(repair) {
  const { met, before, steps, held_out_samples: samples, equivalence } = repair;
  const rareText = repair.rare_class_samples
    ? ` and ${formatCount(repair.rare_class_samples, "calibration sample")} with classes that those lack` : "";
  const createMetricFormatter = (text) => (step) =>
    (step.outcome === "kept" || !step.outcome ? text(step.after) : "–");
  fillSection("repair",
    [createTag(met ? "met" : "missed", met ? "goal met" : "goal missed"),
      ` on ${formatCount(samples, "held-out sample")}${rareText}, in simulation. The repaired float model is ${equivalence}.`],
    createStaticTable([
      { title: "Step", show: (step) => step.label },
      { title: "Outcome", show: ({ outcome: word }) => word && createTag(word === "kept" ? word : "plain", word) },
      { title: "Agreement", kind: "number", show: createMetricFormatter((after) => formatPercent(after.agreement)) },
      { title: "SQNR", kind: "number", show: createMetricFormatter((after) => formatDecibels(after.sqnr_db)) },
    ], [{ label: "baseline", after: before }, ...steps]),
    createHint("Those steps are the QDQ model's. A toolchain calibrates the two float models itself."),
    createStaticTable([
      { title: "Model", show: (key) => REPAIRED_MODELS[key].label },
      { title: "Option", kind: "word", show: (key) => REPAIRED_MODELS[key].option },
      { title: "Agreement", kind: "number", show: (key) => formatPercent(repair[key].agreement) },
      { title: "SQNR", kind: "number", show: (key) => formatDecibels(repair[key].sqnr_db) },
      { title: "Goal", show: (key) => createTag(repair[key].met ? "met" : "missed") },
    ], Object.keys(REPAIRED_MODELS)),
    describeAddedLayers(repair.adjusted_added_layers),
    createPrecisionCurve(repair),
    layers.length > 0 && createHint("The sections below show the model before the repair."));
}
