// Bars, a histogram and lines, as plain elements.

import { counted, fixed, percent } from "./format.js";
import { html } from "./lib.js";

/** `bars` has each one's name, value and whether it is a baseline. They start at zero. */
export function Bars({ bars, format = fixed }) {
  const known = bars.filter(([, value]) => value !== null);
  const longest = Math.max(...known.map(([, value]) => value)) || 1;
  return html`
    <div class="bars">
      ${known.map(([name, value, isBaseline]) => html`
        <span>${name}</span>
        <div class="bar ${isBaseline ? "baseline" : ""}" style=${{ width: percent(value / longest) }} />
        <span>${format(value)}</span>`)}
    </div>`;
}

export function Histogram({ bins }) {
  const total = bins.reduce((sum, bin) => sum + bin.count, 0);
  const most = Math.max(...bins.map((bin) => bin.count));
  const isDense = bins.length > 11;
  return html`
    <div class="histogram">
      ${bins.map((bin, place) => html`
        <div title="${bin.rating}: ${counted(bin.count, "rating")}">
          ${!isDense && html`<span class="muted">${percent(bin.count / total)}</span>`}
          <div class="bar" style=${{ height: `${(13 * bin.count) / most}rem` }} />
          <span>${isDense && place % 4 ? "\u00a0" : Number(bin.rating.toPrecision(3))}</span>
        </div>`)}
    </div>`;
}

// The plot's edges, within a picture of 420 by 190.
const [LEFT, RIGHT, TOP, BOTTOM] = [56, 412, 10, 160];

/** Maps the values' range to the range from `start` to `end`. One value goes in the middle. */
function scale(values, start, end) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const share = (value) => (high > low ? (value - low) / (high - low) : 0.5);
  return { low, high, at: (value) => start + (end - start) * share(value) };
}

/** `series` maps a name to [x, y] points. The second is drawn as the baseline. */
export function Lines({ series, formatX, formatY = fixed, fromZero }) {
  const lines = Object.entries(series)
    .map(([name, points], place) => ({
      name,
      kind: place ? "series baseline" : "series",
      points: points.filter(([, y]) => y !== null),
    }))
    .filter(({ points }) => points.length);
  if (!lines.length) return html`<p class="muted">Nothing to show yet.</p>`;

  const all = lines.flatMap(({ points }) => points);
  const x = scale(all.map(([value]) => value), LEFT, RIGHT);
  const y = scale([...all.map(([, value]) => value), ...(fromZero ? [0] : [])], BOTTOM, TOP);
  const anchor = (value) => (x.low === x.high ? "middle" : value === x.low ? "start" : "end");
  const label = lines.map(({ name, points }) => `${name} ends at ${formatY(points.at(-1)[1])}`);
  return html`
    <figure>
      <svg viewBox="0 0 420 190" role="img" aria-label=${label.join("; ")}>
        ${[...new Set([y.low, (y.low + y.high) / 2, y.high])].map((value) => html`
          <line x1=${LEFT} x2=${RIGHT} y1=${y.at(value)} y2=${y.at(value)} />
          <text x=${LEFT - 8} y=${y.at(value) + 4} text-anchor="end">${formatY(value)}</text>`)}
        ${[...new Set([x.low, x.high])].map((value) => html`
          <text x=${x.at(value)} y=${BOTTOM + 22} text-anchor=${anchor(value)}>${formatX(value)}</text>`)}
        ${lines.toReversed().map(({ kind, points }) => html`
          <g class=${kind}>
            <polyline points=${points.map(([a, b]) => `${x.at(a)},${y.at(b)}`).join(" ")} />
            ${points.length < 12 &&
              points.map(([a, b]) => html`<circle cx=${x.at(a)} cy=${y.at(b)} r="3.5" />`)}
          </g>`)}
      </svg>
      <figcaption class="muted">
        ${lines.map(({ name, kind }) => html`<span><span class=${kind}>● </span>${name}</span>`)}
      </figcaption>
    </figure>`;
}
