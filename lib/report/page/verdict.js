// Renders the first screen: the verdict, the cause, its cost and the next step.

const REPAIRED_MODELS = {
  adjusted_model: { label: "adjusted model", option: "--save-adjusted-model" },
  equivalent_model: { label: "equivalent model", option: "-o" },
  qdq_model: { label: "QDQ model", option: "--qdq" },
};

function getHeadline() {
  if (report.repair) {
    return `The ${REPAIRED_MODELS[report.repair.evaluated_model].label} ${report.repair.met ? "meets" : "misses"} its goal in simulation`;
  }
  if (report.verdict === "inconclusive") {
    return "No fault was found, but the target is not verified";
  }
  if (!findings.length && report.unvouched?.length) {
    return "No fault was found, but part of the model is unchecked";
  }
  if (!findings.length) {
    const text = {
      match: isQuantization ? "The outputs equal the float model's" : "The target agrees with the model",
      noise: isQuantization || report.numerics.scheme ? "Only rounding, and every output passes"
        : "The saved decisions agree well enough with the model's",
      diverged: "The quantized outputs fail",
    };
    return text[report.verdict];
  }
  if (findings[0].is_output_failure) {
    return ["at the output ", findings[0].seen_at, " ", createHtml("small", {},
      layersByOutput.get(findings[0].seen_at)?.source.isolated ? "no layer is at fault" : "it fails its task")];
  }
  const { node, op } = getFaultyVertex(findings[0]);
  if (op === "Input") {
    return ["at the input ", node];
  }
  return [isAmbiguous(findings[0]) ? "at or before " : "at ", node, " ", createHtml("small", {}, op)];
}

function renderCause(finding) {
  const { cause, remark, runtime_note: runtimeNote, repeated_nodes: repeatedNodes, dump_name: vendorName } = finding;
  const maxListedNodes = 8;
  const nearMiss = cause.near_misses?.find((other) => 2 * other.replayed_error <= cause.error);
  const ties = cause.alternatives.map((other) => `${other.kind} at ${other.node}`);
  return [
    createHtml("p", {}, createHtml("code", { class: "kind" }, cause.kind),
      cause.proven ? createTag("proven") : createTag("unproven", "not proven")),
    createHtml("p", { class: "lead" }, formatSentence(cause.detail)),
    vendorName && vendorName !== finding.seen_at && finding.seen_at === getFaultyOutput(finding) &&
      createHint(`In the ${TARGET_NOUN}: `, createHtml("code", {}, vendorName)),
    nearMiss && createHint(`Closest hypothesis, at ${nearMiss.node}: ${formatSentence(nearMiss.detail)}`),
    cause.ran_out_of_time && !cause.proven && createHint("The search timed out; try a larger --budget."),
    repeatedNodes?.length && createHint(`The fault is repeated at ${repeatedNodes.length} nodes: ` +
      `${repeatedNodes.slice(0, maxListedNodes).join(", ")}${repeatedNodes.length > maxListedNodes ? ", …" : "."}`),
    ties.length && createHint(`These reproduce the target just as well: ${ties.join("; ")}.`),
    remark && createHint(remark),
    runtimeNote && createHint(`Runtimes differ here. ${runtimeNote}`),
  ];
}

function renderOutputFailure({ cause, remark }) {
  return [createHtml("p", { class: "lead" }, formatSentence(cause.detail)), remark && createHint(remark)];
}

function getKeyMetrics() {
  const countLayers = (state) => layers.filter((layer) => layer.state === state).length;
  if (isQuantization) {
    return report.samples ? [
      ["Simulated", report.backend],
      report.calibration && ["Calibration", report.calibration],
      ["Evaluated on", report.repair ? formatCount(report.repair.held_out_samples, "held-out sample")
        : formatCount(report.samples.outputs, "sample")],
      !report.repair &&
        ["Passing outputs", `${report.outputs.filter((output) => output.usable).length} of ${report.outputs.length}`],
      !report.repair && report.restored && ["SQNR without the causes", formatDecibels(report.restored.sqnr_db)],
    ] : [];
  }
  const { cause, numerics } = report;
  const outputError = findings[0]?.output_error ?? null;
  const sources = { inferred: "inferred", dump: `from the ${TARGET_NOUN}`, model: "from the model", option: "as specified" };
  return [
    numerics.scheme && ["Layers that agree", `${countLayers("agrees")} of ${layers.length}`],
    countLayers("unchecked") && ["Unchecked", String(countLayers("unchecked"))],
    cause?.proven && cause.error !== null && ["Relative error at the fault", formatNumber(cause.error)],
    cause?.proven && ["Replayed with the cause", formatNumber(cause.replayed_error)],
    outputError !== null && ["Output error from this fault", formatNumber(outputError)],
    numerics.scheme && [`Precision, ${sources[numerics.source]}`, createHtml("span", { title: numerics.description }, numerics.scheme)],
    report.samples.length && ["Samples", String(report.samples.length)],
    report.baseline && ["Against the baseline", report.baseline.passes ? "passes" : "fails"],
    report.broken_stage && ["First stage that diverges", report.broken_stage],
  ];
}

function describeScope() {
  const { converted, stages } = report;
  if (isQuantization) {
    return report.backend_description && `This is a simulation: ${formatSentence(report.backend_description)}`;
  }
  return converted && stages.every((stage) => stage.converted) &&
    `Checked ${converted.partial ? "the part of the model that is in " : ""}the converted file` +
    `${converted.generated_input ? " on a generated input" : ""}, not the vendor's engine.`;
}

function renderWarnings() {
  const unvouched = report.unvouched ?? [];
  const named = unvouched.slice(0, 3).map((node) => node.node).join(", ");
  const warning = `Unchecked: the ${TARGET_NOUN} can't verify ${formatCount(unvouched.length, "node")}, such as ${named}.`;
  return flattenChildren([!findings.length && unvouched.length && warning, report.warnings])
    .map((text) => createHtml("p", { class: "warning" }, text));
}

function renderFurtherFindings() {
  const columns = [
    { title: "Node", kind: "name", show: (finding) => getFaultyVertex(finding).node },
    { title: "Cause", kind: "word", show: ({ cause }) => createTag(cause.proven ? "proven" : "unproven", cause.kind) },
    { title: "Detail", isLong: true, show: ({ cause }) => cause.detail },
  ];
  return findings.length > 1 && createHtml("details", { id: "findings", open: findings.length < 7 ? "" : null },
    createHtml("summary", {}, formatCount(findings.length - 1, "more finding")),
    createStaticTable(columns, findings.slice(1)));
}

function renderMinorFindings() {
  const minorFindings = report.minor_findings ?? [];
  const columns = [
    { title: "Node", kind: "name", show: (finding) => getFaultyVertex(finding).node },
    { title: "Detail", isLong: true, show: ({ cause }) => cause.detail },
    { title: "Output error", kind: "number", show: (finding) => formatNumber(finding.output_error) },
  ];
  return minorFindings.length && createHtml("details", { id: "minor-findings" },
    createHtml("summary", {}, `${formatCount(minorFindings.length, "minor deviation")}, without effect on the verdict`),
    createStaticTable(columns, minorFindings));
}

function showVerdict() {
  const section = document.getElementById("verdict");
  const state = report.repair ? (report.repair.met ? "met" : "missed") : report.verdict;
  const first = findings[0];
  const scope = describeScope();
  const createBlock = (id, title, content) => createHtml("div", { id }, createHtml("h3", {}, title), content);
  section.className = state;
  replaceChildren(section,
    createHtml("div", { class: "row" },
      createHtml("span", { class: "verdict" }, report.repair ? `goal ${state}` : state),
      createHtml("h1", {}, getHeadline())),
    createHtml("div", { class: "columns" },
      first && createBlock("cause", report.repair ? "Cause before the repair" : "Cause",
        first.is_output_failure ? renderOutputFailure(first) : renderCause(first)),
      createBlock("cost", "Cost to the task", renderCost()),
      createBlock("next", "Next step", renderNextStep())),
    createMetricList(getKeyMetrics()),
    scope && createHint(scope),
    renderWarnings(),
    renderFurtherFindings(),
    renderMinorFindings(),
    createHtml("details", {}, createHtml("summary", {}, "The report as text"), document.getElementById("summary")));
}
