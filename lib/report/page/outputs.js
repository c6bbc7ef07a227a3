// Renders the task metrics, the worst samples with their masks or boxes, and the baseline.

// A quantization's report nests the task metrics.
const getTaskMetrics = (output) => (isQuantization ? output.metrics : output);

function formatAgreement(task, value) {
  if (value === null) {
    return "–";
  }
  return task === "embedding" ? value.toFixed(4) : formatPercent(value < 1 ? Math.min(value, 0.999) : value);
}

function describeTaskMetrics(metrics) {
  const formatPair = (name, reference, target) => reference !== null &&
    `${name} ${formatPercent(reference)} for the model, ${formatPercent(target)} for the target`;
  return flattenChildren([
    metrics.top_5 !== null && `top-5 ${formatPercent(metrics.top_5)}`,
    metrics.task === "classification" && `${metrics.changed_count} of ${metrics.clear_count} clear decisions changed`,
    metrics.task === "segmentation" && `equal pixels ${formatPercent(metrics.pixel_agreement)}`,
    metrics.task === "dense classification" && `top-1 agreement ${formatPercent(metrics.pixel_agreement)}`,
    metrics.best_threshold !== null && metrics.best_threshold !== metrics.threshold &&
      `best at the threshold ${formatNumber(metrics.best_threshold)}: ${formatPercent(metrics.best_iou)}`,
    metrics.task === "detection" &&
      `${metrics.matched_box_count} boxes matched, ${metrics.missed_box_count} missed, ${metrics.added_box_count} added`,
    metrics.min_cosine !== null && `lowest ${metrics.min_cosine.toFixed(4)}`,
    formatPair("accuracy", metrics.reference_accuracy, metrics.target_accuracy),
    formatPair("IoU with the labels", metrics.reference_iou, metrics.target_iou),
  ]).map((text) => createHtml("div", {}, text));
}

const METRIC_NAMES = {
  classification: "top-1 agreement", segmentation: "mean IoU", mask: "IoU", detection: "F1", embedding: "cosine",
  "dense classification": "mean IoU",
};

// A classification with a threshold has no top class.
const getMetricName = ({ task, threshold }) =>
  (task === "classification" && threshold !== null ? "agreement" : METRIC_NAMES[task] ?? "agreement");

function renderCustomMetrics() {
  return report.custom_metrics?.length && createStaticTable([
    { title: "Metric", kind: "name", show: (metric) => metric.name },
    { title: "Model", kind: "number", show: (metric) => formatNumber(metric.reference) },
    { title: "Target", kind: "number", show: (metric) => formatNumber(metric.target) },
  ], report.custom_metrics);
}

function showComparedOutputs() {
  const formatInterval = ({ task, agreement_low: low, agreement_high: high, sample_count: sampleCount }) =>
    (low === null || sampleCount < 2 ? "–" : `${formatAgreement(task, low)} to ${formatAgreement(task, high)}`);
  fillSection("outputs", "The target against the model, evaluated by each output's task.",
    createStaticTable([
      { title: "Output", kind: "name", show: (output) => output.name },
      { title: "State", show: (output) => createTag(output.state) },
      { title: "Task", kind: "word", show: ({ task, threshold }) => (threshold === null ? task : `${task} at ${threshold}`) },
      { title: "Lowest SQNR", kind: "number", show: (output) => (output.sqnr_db >= EXACT_DB ? "exact" : formatDecibels(output.sqnr_db)) },
      {
        title: "Agreement", kind: "number",
        show: (output) => (output.agreement === null ? "–"
          : `${getMetricName(output)} ${formatAgreement(output.task, output.agreement)}`),
      },
      { title: "95% interval", kind: "number", show: formatInterval },
      { title: "Details", isLong: true, show: describeTaskMetrics },
    ], report.outputs),
    renderCustomMetrics());
}

// The report has no image, so both sides are drawn in the frame that holds all boxes.
function createBoxFigures(preview) {
  const width = 400;
  const corners = [...preview.reference, ...preview.target].map((box) => box.corners);
  const getRange = (axis) => getFiniteRange([0, ...corners.flatMap((box) => [box[axis], box[axis + 2]])]);
  const [[left, right], [top, bottom]] = [getRange(0), getRange(1)];
  const scale = (width - 20) / (Math.max(right - left, bottom - top) || 1);
  const height = Math.max((bottom - top) * scale + 30, 80);
  function drawBox(box) {
    const [x1, y1, x2, y2] = box.corners.map((value, i) => (value - (i % 2 ? top : left)) * scale + (i % 2 ? 20 : 10));
    return createSvg("g", { class: box.is_matched ? "passes" : "fails" },
      createSvg("rect", { x: x1, y: y1, width: Math.max(x2 - x1, 1), height: Math.max(y2 - y1, 1) }),
      createSvg("text", { x: Math.min(x1, width - 50), y: y1 - 3 }, `${box.label}: ${formatNumber(box.score)}`));
  }
  const createSide = (title, boxes, word) =>
    createFigure(title, `${boxes.length} in all, ${boxes.filter((box) => !box.is_matched).length} ${word}`,
      createSvg("svg", { class: "boxes", viewBox: `0 0 ${width} ${height}` }, boxes.map(drawBox)));
  return [
    createHtml("div", { class: "columns" },
      createSide("Reference", preview.reference, "missed"), createSide("Target", preview.target, "added")),
    createLegend([["var(--good)", "solid: matched, as class: score"], ["var(--bad)", "dashed: only on this side"]]),
  ];
}

function renderWorstSamples(output) {
  const { task, worst_samples: samples } = getTaskMetrics(output);
  const previews = (report.previews ?? []).filter((preview) => preview.output === output.name);
  const view = createHtml("div");
  function showPreview(chosen) {
    const getName = (preview) => samples.find((sample) => sample.index === preview.sample).name;
    replaceChildren(view,
      createSelector("previews", previews, chosen, (preview) => truncateName(getName(preview), 28), showPreview),
      chosen.rows ? createClassMaps({ tensor: output.name, classes: chosen }) : createBoxFigures(chosen));
  }
  const createColumn = (title, field) => samples.some((sample) => sample[field] !== null) &&
    { title, kind: "number", show: (sample) => String(sample[field] ?? "–") };
  if (previews.length) {
    showPreview(previews[0]);
  }
  return [
    createHtml("h3", {}, output.name),
    view,
    createStaticTable(flattenChildren([
      { title: "Sample", kind: "name", show: (sample) => sample.name },
      { title: "State", show: (sample) => createTag(sample.fails ? "fails" : "passes") },
      task !== "values" && { title: getMetricName(getTaskMetrics(output)), kind: "number", show: (sample) => formatAgreement(task, sample.agreement) },
      { title: "SQNR", kind: "number", show: (sample) => formatDecibels(sample.sqnr_db) },
      createColumn("Model's class", "reference_class"),
      createColumn("Target's class", "target_class"),
      createColumn("Label", "label"),
      task === "detection" && [createColumn("Missed", "missed_box_count"), createColumn("Added", "added_box_count")],
    ]), samples),
  ];
}

// A single sample is listed only for what no other section draws.
function showWorstSamples() {
  const hasPreview = (output) => report.previews?.some((preview) => preview.output === output.name &&
    !report.pictures?.some((picture) => picture.classes && picture.tensor === output.name));
  const outputs = report.outputs.filter((output) => getTaskMetrics(output)?.worst_samples.length &&
    (getTaskMetrics(output).sample_count > 1 || hasPreview(output)));
  if (outputs.length) {
    fillSection("worst-samples", "The samples on which each output agrees least, worst first.",
      outputs.map(renderWorstSamples));
  }
}

function showBaseline(baseline) {
  const listFindings = (state, word, items) =>
    items.map((finding) => ({ state, word, subject: finding.node, detail: finding.kind }));
  const describeRegression = ({ metric, baseline_value: before, value }) =>
    `${metric} was ${formatNumber(before)}, and is ${value === null ? "not measured" : formatNumber(value)} now`;
  const rows = [
    ...listFindings("fails", "new", baseline.new_findings),
    ...baseline.regressions.map((item) =>
      ({ state: "fails", word: "regression", subject: item.output ?? "", detail: describeRegression(item) })),
    ...listFindings("plain", "known", baseline.known_findings),
    ...listFindings("passes", "resolved", baseline.resolved_findings),
  ];
  fillSection("baseline",
    [createTag(baseline.passes ? "passes" : "fails"), " Only a new finding or a regression fails against the stored report."],
    rows.length && createStaticTable([
      { title: "State", show: (row) => createTag(row.state, row.word) },
      { title: "Node or output", kind: "name", show: (row) => row.subject },
      { title: "Detail", isLong: true, show: (row) => row.detail },
    ], rows));
}
