// The page of one station, or of a run of `musum summarize`.

import { spectrumChart, timeChart } from "./charts.js";
import { $, address, poll, showHealth, station, write } from "./connection.js";
import { onConnectionChange, showSummaries } from "./player.js";
import { sinceAndCause, gaps, length, moment, mutedUntil, number } from "./format.js";

let shown = null; // state

const unix = (event) => Date.parse(event.time) / 1000;

function describeAlert({ label, end_label, start, end, cause, unwatched, lasts }, now) {
  const why = ` · ${cause}${unwatched >= 1 ? ` · not watched for another ${length(unwatched)}` : ""}`;
  if (!end_label) return [start, `${label}${why}`, "warn"];
  if (lasts) return [start, `${label} for ${length(now - start - unwatched)} so far${why}`, "bad"];
  if (end === null) return [start, `${label}, still so when listening stopped${why}`, "warn"];
  return [start, `${label} for ${length(end - start - unwatched)}${why} · ${end_label} at ${moment(end)}`, ""];
}

function describeEvent(event) {
  const row = (text, tone = "") => [unix(event), text, tone];
  switch (event.event) {
    case "gap": return row(`Gap${event.seconds ? ` of ${length(event.seconds)}` : ""}: ${event.reason}`, "warn");
    case "title": return row(event.title ? `♪ ${event.title}` : "The station cleared its title");
    case "silence": return row(`${event.heard ? "Only silence" : "Nothing"} was heard, so no summary was written`);
    default: return row(event.message, event.event === "error" ? "bad" : "");
  }
}

// Rows are [time, text, tone]. They are rewritten in place, so the log keeps its scroll position.
function showLog(log, rows) {
  rows.sort(([a], [b]) => b - a);
  while (log.children.length > rows.length) log.lastChild.remove();
  rows.forEach(([time, text, tone], i) => {
    const row = log.children[i] ?? log.appendChild(document.createElement("li"));
    if (!row.firstChild) row.append(document.createElement("time"), document.createElement("span"));
    row.className = tone;
    write(row.firstChild, moment(time));
    write(row.lastChild, text);
  });
}

function showCharts({ series, step, alerts, events, spectra, time }) {
  const periods = alerts.map(({ start, end, lasts }) => [start, lasts ? time : (end ?? start)]);
  const outages = events.filter(({ event }) => event === "gap").map((gap) => [unix(gap), unix(gap)]);
  ["level", "kl", "drift"].forEach((name, column) => {
    const points = series.map((point) => [point[0], point[column + 1]]);
    timeChart($(`${name}-chart`), points, step, [...periods, ...outages], name !== "level");
  });
  $("spectrum").parentElement.hidden = !spectra;
  if (spectra) spectrumChart($("spectrum"), spectra);
}

function showWayBack(isList) {
  $("back").hidden = !isList;
  $("brand").hidden = isList;
}

function show(state) {
  const { source, label, title, status, time } = state;
  if (state.stations) return location.reload(); // `musum watch` has taken this port
  write($("source"), source);
  const muted = state.mute && `${mutedUntil(state.mute)}, so nobody is told`;
  const lines = [state, ...state.other_faults].filter(({ since }) => since !== null)
    .map((condition) => `${condition.label} ${sinceAndCause(condition, time)}`);
  if (lines.length && muted) lines.push(`Alerts are ${muted}.`);
  showHealth(label, state.tone, lines.join("\n"));
  document.body.classList.toggle("stale", ["failed", "finished", "stalled"].includes(state.state));
  showWayBack(state.is_list);
  $("muted").hidden = !muted;
  write($("muted"), muted ?? "");
  $("title").hidden = !title;
  write($("title"), title ? `♪ ${title}` : "");
  write($("heard"), length(state.heard));
  write($("level"), status && !status.trouble ? `${status.level.toFixed(0)} dBFS` : "–");
  write($("drift").firstChild, number(status?.drift));
  gaps(state, time).forEach((text, i) => write($("gaps").children[i], text));
  showSummaries(state);
  $("report").hidden = !state.has_report;
  showLog($("alerts"), state.alerts.map((alert) => describeAlert(alert, time)));
  const files = state.written.map(({ time, path }) => [time, `Wrote ${path?.split(/[/\\]/).at(-1) ?? "a summary"}`, ""]);
  showLog($("events"), [...state.events.map(describeEvent), ...files]);
  shown = state;
  if (!document.hidden) showCharts(state);
}

// Before any answer, since a station that has left the list gets none.
showWayBack(station !== null);
if (station !== null) write($("source"), station);
$("report").href = address("report", { tz: Intl.DateTimeFormat().resolvedOptions().timeZone });
$("back").href = address("./", { station: null });
const ask = poll(show, { query: () => ({ span: $("span").value }), onChange: onConnectionChange });
$("span").addEventListener("change", ask);
addEventListener("resize", () => shown && showCharts(shown));
