// The page's charts, drawn as SVG at the size that they are shown.

const MARGIN = { left: 44, right: 22, top: 8, bottom: 20 };

function add(svg, name, attributes, text = "") {
  const element = document.createElementNS(svg.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  svg.append(element);
}

// Clears a chart and draws its axes. A tick is [value, label]. Returns the two scales.
function axes(svg, [left, right], xTicks, yTicks) {
  const { width, height } = svg.getBoundingClientRect();
  const [bottom, top] = [yTicks[0][0], yTicks.at(-1)[0]];
  const across = width - MARGIN.left - MARGIN.right;
  const up = height - MARGIN.top - MARGIN.bottom;
  const x = (value) => MARGIN.left + (across * (value - left)) / (right - left);
  const y = (value) => MARGIN.top + up * Math.min(Math.max((top - value) / (top - bottom), 0), 1);
  svg.replaceChildren();
  for (const [value, label] of yTicks) {
    add(svg, "path", { class: "rule", d: `M${x(left)},${y(value)}H${x(right)}` });
    add(svg, "text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, label);
  }
  for (const [value, label] of xTicks) {
    add(svg, "text", { x: x(value), y: height - 4, "text-anchor": "middle" }, label);
  }
  return { x, y };
}

function steps(low, high, step) {
  const first = Math.floor(low / step);
  const count = Math.max(Math.ceil(high / step) - first, 1) + 1;
  return Array.from({ length: count }, (_, i) => (first + i) * step);
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 });

// `points` are [Unix time, value or null]; `marks` are the times of gaps and alerts.
export function timeChart(svg, points, marks, logarithmic) {
  if (logarithmic) {
    points = points.map(([time, value]) => [time, value > 1e-3 ? Math.log10(value) : null]);
  }
  const values = points.map(([, value]) => value).filter((value) => value !== null);
  const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const yTicks = logarithmic
    ? steps(low, high, high - low > 5 ? 2 : 1).map((power) => [power, compact.format(10 ** power)])
    : steps(-80, 0, 20).map((level) => [level, level]);

  const end = points.at(-1)?.[0] ?? Date.now() / 1000;
  const start = Math.min(points[0]?.[0] ?? end, end - 60);
  const step = [15, 60, 120, 600, 1800, 3600, 14400].find((s) => (end - start) / s < 7) ?? 86400;
  const style = { timeStyle: step < 60 ? "medium" : "short", hourCycle: "h23" };
  const xTicks = steps(start, end, step)
    .filter((time) => start <= time && time <= end)
    .map((time) => [time, new Date(time * 1000).toLocaleTimeString([], style)]);

  const { x, y } = axes(svg, [start, end], xTicks, yTicks);
  for (const time of marks.filter((time) => start <= time && time <= end)) {
    add(svg, "path", { class: "mark", d: `M${x(time)},${y(-Infinity)}V${y(Infinity)}` });
  }
  const path = points.map(([time, value], i) =>
    value === null ? "" : `${i && points[i - 1][1] !== null ? "L" : "M"}${x(time)},${y(value)}h0`,
  );
  add(svg, "path", { class: "line stream", d: path.join("") });
}

export function spectrumChart(svg, { hz, stream, summary }) {
  const edge = ({ mean, spread }, sign) => mean.map((value, band) => value + sign * spread[band]);
  const yTicks = steps(Math.min(...edge(stream, -1)), Math.max(...edge(stream, 1)), 20);
  const xTicks = steps(0, hz.length - 1, 5).map((band) => [band, `${(hz[band] / 1000).toFixed(1)} kHz`]);
  const { x, y } = axes(svg, [0, hz.length - 1], xTicks, yTicks.map((level) => [level, level]));
  const trace = (values) => values.map((value, band) => `${x(band)},${y(value)}`);
  const outline = [...trace(edge(stream, 1)), ...trace(edge(stream, -1)).reverse()];
  add(svg, "polygon", { class: "band stream", points: outline.join(" ") });
  add(svg, "polyline", { class: "line stream", points: trace(stream.mean).join(" ") });
  for (const sign of summary ? [-1, 0, 1] : []) {
    const points = trace(edge(summary, sign)).join(" ");
    add(svg, "polyline", { class: `line summary ${sign ? "edge" : "mean"}`, points });
  }
}
