import { count, fixed, h, muted, percent } from "./dom.js";

/** Our score beside its baseline, as two bars from zero. */
export function versus(title, hint, ours, baselineName, baseline) {
  if (ours === null) return null;
  const bar = (name, value, kind) => [
    h("span", name),
    h(`div.bar.${kind}`, { style: { width: percent(value / (Math.max(ours, baseline) || 1)) } }),
    h("span", fixed(value)),
  ];
  const bars = h("div.versus", bar("Predilect", ours, ""), bar(baselineName, baseline, "baseline"));
  return h("div", h("strong", title), muted(hint), bars);
}

export function histogram(bins) {
  const total = bins.reduce((sum, bin) => sum + bin.count, 0);
  const most = Math.max(...bins.map((bin) => bin.count));
  const isDense = bins.length > 11;
  const column = (bin, place) =>
    h("div", { title: `${bin.rating}: ${count(bin.count)} ratings` },
      !isDense && h("span.muted", percent(bin.count / total)),
      h("div.bar", { style: { height: `${(12 * bin.count) / most}rem` } }),
      h("span", isDense && place % 4 ? "\u00a0" : String(Number(bin.rating.toPrecision(3)))));
  return h("div.histogram", bins.map(column));
}

/** `series` maps a name to [x, y] points. The second is drawn as the baseline. */
export function lines(xName, series) {
  const named = Object.entries(series)
    .map(([name, points]) => [name, points.filter(([, y]) => y !== null)])
    .filter(([, points]) => points.length);
  if (!named.length) return muted("Nothing to show yet.");
  const [xs, ys] = [0, 1].map((axis) => named.flatMap(([, points]) => points.map((p) => p[axis])));
  const [first, last, low, high] = [xs, ys].flatMap((all) => [Math.min(...all), Math.max(...all)]);
  const x = (value) => 52 + 360 * (last > first ? (value - first) / (last - first) : 0.5);
  const y = (value) => 160 - 150 * (high > low ? (value - low) / (high - low) : 0.5);
  const grid = [...new Set([low, (low + high) / 2, high])].map((value) => [
    h("line", { x1: 48, x2: 420, y1: y(value), y2: y(value) }),
    h("text", { x: 42, y: y(value) + 4, "text-anchor": "end" }, fixed(value)),
  ]);
  const ticks = [...new Set([first, last])].map((value) =>
    h("text", { x: x(value), y: 182, "text-anchor": value === first ? "start" : "end" }, `${xName} ${value}`));
  const kind = (place) => (place ? "series.baseline" : "series");
  const drawn = named.map(([, points], place) =>
    h(`g.${kind(place)}`,
      h("polyline", { points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ") }),
      points.length < 12 && points.map(([a, b]) => h("circle", { cx: x(a), cy: y(b), r: 3.5 }))));
  const label = named.map(([name, points]) => `${name} ends at ${fixed(points.at(-1)[1])}`).join("; ");
  const legend = named.map(([name], place) => h("span", h(`span.${kind(place)}`, "● "), name));
  return h("figure",
    h("svg", { viewBox: "0 0 420 190", role: "img", "aria-label": label }, grid, ticks, drawn),
    h("figcaption.muted", legend));
}
