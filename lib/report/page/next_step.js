// Renders the next step, with its command.

// Returns `path` as one word of a POSIX shell that is no option.
function quotePath(path) {
  const word = path.replace(/^-/, "./-");
  return /^[\w./+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

const createParagraph = (text) => text && createHtml("p", {}, text);
const createPlaceholder = (name) => createHtml("var", {}, name);

// The page holds neither directory names nor the command line, so a command may have placeholders.
function createCommand(subcommand, ...words) {
  const model = report.model ? quotePath(report.model) : "model.onnx";
  return createHtml("pre", { class: "command", tabindex: 0 },
    `nnparity ${subcommand} ${model}`, words.flat().map((word) => [" ", typeof word === "string"
      ? createHtml("span", {}, word) : word]));
}

const getOutputFileName = (stem) => (`/${report.model}`.endsWith(`/${stem}.onnx`) ? `${stem}-2.onnx` : `${stem}.onnx`);

function renderFixStep() {
  return [
    createParagraph(`${report.next_step ? "Or rewrite" : "Rewrite"} the model around the fault:`),
    createCommand("convert", "--fix", "report.json", "-o", getOutputFileName("fixed")),
    createHint("Run it in the model's directory. To get report.json, compare with --json report.json, " +
      "which also prints this command with any --shape or --approximate that the rewrite needs."),
  ];
}

function renderCalibrationStep() {
  return [
    createParagraph("Or repair the model for quantization:"),
    createCommand("quantize", "--calib", createPlaceholder("SAMPLES"), "--target", createPlaceholder("TARGET"),
      "--repair", "--save-adjusted-model", getOutputFileName("adjusted")),
    createHint("SAMPLES is a directory of real inputs, and TARGET is hailo, tidl or a scheme such as int8."),
  ];
}

function renderReductionStep() {
  const isInputGenerated = report.converted?.generated_input;
  const target = report.runner ? ["--runner", createPlaceholder("RUNNER")]
    : ["--against", report.dump ? quotePath(report.dump) : createPlaceholder("DUMP")];
  return [
    createParagraph("Reduce the fault to a small model for the vendor, without your weights:"),
    createCommand("reduce", isInputGenerated ? [] : ["--input", createPlaceholder("INPUT")], target, "-o", "bug"),
    !(isInputGenerated && report.dump) &&
      createHint("Replace the placeholders with this comparison's arguments, for one sample that shows the fault."),
  ];
}

function renderRepeatedCommand(...options) {
  return [
    createCommand(report.command, createPlaceholder("OPTIONS"), options),
    createHint("OPTIONS are this run's data, preprocessing and target."),
  ];
}

function renderRepairStep({ met, required_16bit: requiredFraction, evaluated_model: model }) {
  if (met) {
    return [
      createParagraph(`Give your toolchain the model from ${REPAIRED_MODELS[model].option}` +
        `${model === "qdq_model" ? "" : ", with the settings from --script"}. Then check the result:`),
      createCommand("compare", "--input", createPlaceholder("INPUT"), "--against", createPlaceholder("OUTPUTS")),
      createHint("OUTPUTS is a dump of the target's outputs for INPUT."),
    ];
  }
  return requiredFraction === null
    ? createParagraph(findings[0]?.cause.remedy ?? "Calibrate on more samples, or lower --goal.")
    : [createParagraph("Allow 16 bits for more tensors:"),
      renderRepeatedCommand("--repair", "--max-16bit", `${Number((100 * requiredFraction).toPrecision(6))}%`)];
}

function renderQuantizationStep() {
  const remedy = createParagraph(findings[0]?.cause.remedy);
  const script = { hailo: "repair.alls", tidl: "tidl.json" }[report.backend.split(",")[0]];
  const files = ["-o", getOutputFileName("repaired"), "--save-adjusted-model", getOutputFileName("adjusted")];
  return report.calibration
    ? [renderRepeatedCommand("--repair", ...files, ...(script ? ["--script", script] : [])),
      script === "repair.alls" && createHint("Add --hn with the model's .har, so that the script has Hailo's layer names."),
      remedy]
    : remedy ?? createParagraph("Use a higher precision.");
}

function describeStepWithoutFault() {
  if (report.inconclusive_reason) {
    return formatSentence(report.inconclusive_reason);
  }
  if (report.unvouched?.length) {
    return "Dump the tensors behind the unchecked nodes too, and compare again.";
  }
  if (report.warnings.length) {
    return "No fault was found on these inputs, but read the warnings below.";
  }
  const calibrated = report.converted?.calibrated_input;
  if (calibrated) {
    return `A generated input does not test the calibration: the file quantizes ${calibrated.name} to ` +
      `[${formatNumber(calibrated.min)}, ${formatNumber(calibrated.max)}]. Pass a real sample with --input.`;
  }
  return report.converted?.generated_input
    ? "No fix is needed on a generated input. Pass --input to measure the accuracy on real data."
    : "No fix is needed on these inputs.";
}

function renderNextStep() {
  if (report.repair) {
    return renderRepairStep(report.repair);
  }
  if (report.verdict !== "diverged") {
    return createParagraph(describeStepWithoutFault());
  }
  if (isQuantization) {
    return renderQuantizationStep();
  }
  const command = report.fixable ? renderFixStep()
    : report.is_repairable ? renderCalibrationStep() : report.is_reducible && renderReductionStep();
  return report.next_step || command ? [createParagraph(report.next_step), command]
    : createParagraph("Inspect how the target computes this layer, or run it on the host CPU.");
}
