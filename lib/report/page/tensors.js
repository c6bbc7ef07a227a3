// Renders the heatmaps, with selectors for the tensor and the channel.

const ROLES = {
  culprit: ["faulty layer", "The reference is this layer alone, recomputed from the same inputs."],
  output: ["output", "The reference is an unmodified run of the whole model."],
  noisiest: ["noisiest other layer", "The reference is this layer alone, from the same inputs."],
};

function getPlaneName({ reference: { shape, leading_axes: leadingAxes } }, index) {
  if (leadingAxes < 2) {
    return leadingAxes === 0 ? "all" : `item ${index}`;
  }
  const item = shape[0] > 1 ? `item ${Math.floor(index / shape[1])}, ` : "";
  return `${item}channel ${index % shape[1]}`;
}

function drawPlaneBars(heatmap, chosen, choose) {
  const errors = heatmap.bars.map((error) => error ?? Infinity);
  const maxError = getFiniteRange(errors)[1] || 1;
  const getBarIndex = (plane) => Math.floor(plane.index / heatmap.planes_per_bar);
  function describe(fraction) {
    const bar = Math.floor(fraction * errors.length);
    const more = heatmap.planes_per_bar > 1 ? ` and the next ${heatmap.planes_per_bar - 1}` : "";
    return `${getPlaneName(heatmap, bar * heatmap.planes_per_bar)}${more}: ${formatError(errors[bar])}`;
  }
  return createSvg("svg", {
    class: "bars", viewBox: `0 0 ${errors.length} 1`, preserveAspectRatio: "none", ...createTooltipListeners(describe),
  }, errors.map((error, bar) => {
    const plane = heatmap.planes.find((kept) => getBarIndex(kept) === bar);
    const height = clamp(error / maxError, 0.04, 1);
    return createSvg("rect", {
      x: bar + 0.08, y: 1 - height, width: 0.84, height,
      class: plane ? `kept-plane${bar === getBarIndex(chosen) ? " chosen" : ""}` : null,
      click: plane ? () => choose(plane) : null,
    });
  }));
}

function describeHeatmap(heatmap) {
  const { block_rows: rows, block_columns: columns } = heatmap.reference;
  const which = heatmap.comparable ? "the one that differs most" : "the first";
  return flattenChildren([
    ROLES[heatmap.role][1],
    isQuantization && "This is the worst sample.",
    report.samples?.length && `This is ${report.samples[heatmap.sample].name}, its worst sample.`,
    rows * columns > 1 && `Of each ${rows} × ${columns} elements, a cell shows ${which}.`,
  ]).join(" ");
}

function showHeatmap(heatmaps, heatmap, plane = heatmap.planes[0]) {
  const choose = (other) => showHeatmap(heatmaps, heatmap, other);
  const hasPlanes = heatmap.planes.length > 1;
  const getPlaneLabel = (other, rank) => [getPlaneName(heatmap, other.index), heatmap.comparable &&
    createHtml("small", {}, `${rank === 0 ? "worst, " : ""}${formatError(other.error ?? Infinity)}`)];
  const getHeatmapLabel = (other) => [truncateName(other.tensor, 40), createHtml("small", {}, ROLES[other.role][0])];
  fillSection("tensors", `${describeHeatmap(heatmap)} ${describeRedactedHeatmaps()}`.trim(),
    createSelector("pictures", heatmaps, heatmap, getHeatmapLabel, (other) => showHeatmap(heatmaps, other)),
    createHeatmaps(heatmap, plane),
    hasPlanes && createHtml("h3", {}, heatmap.comparable ? "Error by channel" : "Channels"),
    hasPlanes && heatmap.comparable && drawPlaneBars(heatmap, plane, choose),
    hasPlanes && createSelector("planes", heatmap.planes, plane, getPlaneLabel, choose),
    createHtml("div", { class: "columns" },
      createHistogram("Whole tensor", heatmap.histogram),
      hasPlanes && createHistogram(`Only ${getPlaneName(heatmap, plane.index)}`, plane.histogram)));
}

// Sorts the first finding's tensor first, and the others by role and then graph order.
function sortHeatmaps() {
  const first = findings[0] && (findings[0].seen_at ??
    layers.find((layer) => layer.node === findings[0].culprit.node)?.output);
  const rank = (heatmap) => (heatmap.tensor === first ? -1 : Object.keys(ROLES).indexOf(heatmap.role));
  const getGraphIndex = (heatmap) => verticesByOutput.get(heatmap.tensor)?.index ?? 0;
  return report.pictures.slice().sort((a, b) => rank(a) - rank(b) || getGraphIndex(a) - getGraphIndex(b));
}

function describeRedactedHeatmaps() {
  const names = [...new Set(report.redacted_heatmaps)];
  return names.length
    ? `Left out as an input or a copy of one: ${names.map((name) => truncateName(name, 40)).join(", ")}. ` +
      "--include-input-data shows them."
    : "";
}

function showTensors() {
  if (!report.pictures?.length) {
    const reason = report.pictures ? describeRedactedHeatmaps() || "No tensor could be drawn."
      : "No tensors were kept: the samples were compared by workers, or without keep_pictures.";
    fillSection("tensors", report.data_withheld
      ? "This report contains no tensor data. Numbers that could disclose values read “…”." : reason);
    return;
  }
  const heatmaps = sortHeatmaps();
  showHeatmap(heatmaps, heatmaps[0]);
  // A faulty output has two heatmaps. The one against the reference run is last, so the Map keeps it.
  const maps = new Map(heatmaps.filter((heatmap) => heatmap.classes && heatmap.role !== "noisiest")
    .map((heatmap) => [heatmap.tensor, heatmap]));
  if (maps.size) {
    fillSection("classes", "The predicted class at each position, treating the output as a segmentation. " +
      "If it has several maps, all are counted, and the one that changes most is drawn.",
      [...maps.values()].map(createClassMaps));
  }
}
