// Draws the reference and target histograms, and the target's quantization levels.

// Levels that are closer than a few pixels are drawn as one band.
function drawQuantizationLevels(grid, [lowest, highest], frame, x) {
  const first = Math.max(Math.ceil((lowest - grid.lowest) / grid.step - 1e-3), 0);
  const last = Math.floor((Math.min(highest, grid.highest) - grid.lowest) / grid.step + 1e-3);
  const levels = Math.max(last - first + 1, 0);
  const [left, right] = [x(grid.lowest), x(grid.highest)];
  const marks = [createSvg("rect", {
    class: "range", x: left, y: frame.top, width: right - left, height: frame.bottom - frame.top,
  })];
  if (levels <= 300) {
    const top = levels <= 64 ? frame.top : frame.bottom;
    const lines = Array.from({ length: levels },
      (_, i) => `M${x(grid.lowest + (first + i) * grid.step)} ${top}V${frame.bottom + 5}`);
    marks.push(createSvg("path", { class: "level", d: lines.join("") }));
  }
  return { marks, label: `quantization: scale ${formatNumber(grid.step)}, ${formatCount(levels, "level")} here` };
}

function createHistogram(title, { lowest, highest, reference, target, grid }) {
  if (lowest === null) {
    return createFigure(title, "", createHint("No value is finite."));
  }
  const frame = { left: 2, right: 518, top: 4, bottom: 116 };
  const bins = reference.counts.length;
  const pitch = (frame.right - frame.left) / bins;
  const span = highest - lowest;
  const x = (value) => frame.left + clamp(span ? (value - lowest) / span : 0, 0, 1) * pitch * bins;
  const maxLogCount = Math.log1p(Math.max(...reference.counts, ...target.counts));
  const y = (values) => frame.bottom - (Math.log1p(values) / maxLogCount) * (frame.bottom - frame.top);
  const getOutlinePath = ({ counts }) => `M${frame.left} ${frame.bottom}` +
    `${counts.map((values) => `V${y(values).toFixed(1)}h${pitch}`).join("")}V${frame.bottom}`;
  function describe(fraction) {
    const bin = Math.floor(fraction * bins);
    return `from ${formatNumber(lowest + (span * bin) / bins)}\n` +
      `reference ${reference.counts[bin]}, target ${target.counts[bin]}`;
  }
  const drawn = grid && drawQuantizationLevels(grid, [lowest, highest], frame, x);
  const label = (name, side) => name + (side.nonfinite ? ` (and ${side.nonfinite} NaN or Inf)` : "");
  return createFigure(title, "value counts, on a log scale",
    createSvg("svg", { class: "histogram", viewBox: "0 0 520 122", ...createTooltipListeners(describe) },
      drawn?.marks,
      createSvg("path", { class: "reference", d: getOutlinePath(reference) }),
      createSvg("path", { class: "target", d: getOutlinePath(target) })),
    createHtml("div", { class: "ends" }, [lowest, highest].map((end) => createHtml("span", {}, formatNumber(end)))),
    createLegend([
      ["var(--isolated)", label("reference", reference)],
      ["var(--accumulated)", label("target", target)],
      drawn && ["var(--good)", drawn.label],
    ]));
}
