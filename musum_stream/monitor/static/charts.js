// The page's charts, drawn as SVG at the size that they are shown.

const MARGIN = { left: 44, right: 26, top: 8, bottom: 24 };
const LABEL = 72; // px that a label on the horizontal axis needs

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

const room = (svg) => Math.max((svg.getBoundingClientRect().width - MARGIN.left - MARGIN.right) / LABEL, 1);

function steps(low, high, step) {
  const first = Math.floor(low / step);
  const count = Math.max(Math.ceil(high / step) - first, 1) + 1;
  return Array.from({ length: count }, (_, i) => (first + i) * step);
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 });

// `points` are [Unix time, value or null], about `spacing` apart; `marks` are [start, end] of trouble.
export function timeChart(svg, points, spacing, marks, logarithmic) {
  if (logarithmic) {
    points = points.map(([time, value]) => [time, value > 1e-3 ? Math.log10(value) : null]);
  }
  const values = points.map(([, value]) => value).filter((value) => value !== null);
  const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const yTicks = logarithmic
    ? steps(low, high, Math.max(Math.ceil((high - low) / 4), 1)).map((power) => [power, compact.format(10 ** power)])
    : steps(-80, 0, 20).map((level) => [level, level]);

  const end = points.at(-1)?.[0] ?? Date.now() / 1000;
  const start = Math.min(points[0]?.[0] ?? end, end - 60);
  const step = [15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14400, 43200].find((s) => (end - start) / s < room(svg)) ?? 86400;
  const style = { timeStyle: step < 60 ? "medium" : "short", hourCycle: "h23" };
  const xTicks = steps(start, end, step)
    .filter((time) => start <= time && time <= end)
    .map((time) => [time, new Date(time * 1000).toLocaleTimeString([], style)]);

  const { x, y } = axes(svg, [start, end], xTicks, yTicks);
  for (const [from, to] of marks.filter(([from, to]) => to >= start && from <= end)) {
    const [left, right] = [x(Math.max(from, start)), x(Math.min(to, end))];
    const size = { width: Math.max(right - left, 2), height: y(-Infinity) - y(Infinity) };
    add(svg, "rect", { class: "mark", x: left, y: y(Infinity), ...size });
  }
  // No line is drawn across time that nobody watched.
  const joins = (i) => i && points[i - 1][1] !== null && points[i][0] - points[i - 1][0] < 2 * spacing + 5;
  const path = points.map(([time, value], i) => (value === null ? "" : `${joins(i) ? "L" : "M"}${x(time)},${y(value)}h0`));
  add(svg, "path", { class: "line stream", d: path.join("") });
}

export function spectrumChart(svg, { hz, stream, summary }) {
  const edge = ({ mean, spread }, sign) => mean.map((value, band) => value + sign * spread[band]);
  const yTicks = steps(Math.min(...edge(stream, -1)), Math.max(...edge(stream, 1)), 20);
  const xTicks = steps(0, hz.length - 1, Math.ceil((hz.length - 1) / room(svg)))
    .filter((band) => band < hz.length)
    .map((band) => [band, `${(hz[band] / 1000).toFixed(1)} kHz`]);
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
