// Asks the run for its state once a second, and shows it. All text goes in as text.

import { spectrumChart, timeChart } from "./charts.js";

const token = new URLSearchParams(location.search).get("token");
const $ = (id) => document.getElementById(id);
const get = (path, query = {}) => fetch(`${path}?${new URLSearchParams({ token, ...query })}`);

const ALERTS = { dead_air: "Dead air", recovered: "Sound is back", change: "The sound has changed" };

function number(value) {
  return value?.toLocaleString("en", { maximumSignificantDigits: 3 }) ?? "–";
}

function length(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const days = Math.floor(seconds / 86400);
  const clock = new Date(seconds * 1000).toISOString().slice(11, 19);
  return days ? `${days} d ${clock}` : clock;
}

function describe(event) {
  switch (event.event) {
    case "gap": return `Gap${event.seconds ? ` of ${length(event.seconds)}` : ""}: ${event.reason}`;
    case "alert": return ALERTS[event.kind];
    case "summary": return `Wrote ${event.path}, KL ${number(event.kl)}`;
    case "silence": return `Only silence, so ${event.path} was not written`;
    default: return event.message;
  }
}

const isTrouble = (event) => event.event !== "summary" && event.kind !== "recovered";

function showHealth(text, isBad) {
  $("health").textContent = text;
  $("health").className = isBad ? "bad" : "";
  document.title = `${isBad ? "⚠ " : ""}${text} · ${$("source").textContent}`;
}

let shownEvents = "";

function showEvents(events) {
  if (shownEvents === (shownEvents = JSON.stringify(events))) return; // keeps a selection alive
  const style = { weekday: "short", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  const rows = events.toReversed().map((event) => {
    const [row, time, text] = ["li", "time", "span"].map((name) => document.createElement(name));
    time.textContent = new Date(event.time).toLocaleString([], style);
    text.textContent = describe(event);
    row.className = isTrouble(event) ? "bad" : "";
    row.append(time, text);
    return row;
  });
  $("events").replaceChildren(...rows);
}

function show({ source, heard, status, series, events, spectra, gaps, missed, dead_air }) {
  $("source").textContent = source;
  const trouble = dead_air ? "Dead air" : status?.trouble;
  showHealth(trouble ?? "Listening", Boolean(trouble));
  $("heard").textContent = length(heard);
  $("level").textContent = status ? `${status.level.toFixed(0)} dBFS` : "–";
  $("kl").textContent = number(status?.kl);
  $("drift").textContent = number(status && status.drift > 1e-3 ? status.drift : null);
  $("gaps").textContent = gaps ? `${gaps} (${length(missed)})` : "None";
  const marks = events.filter(isTrouble).map((event) => Date.parse(event.time) / 1000);
  ["level", "kl", "drift"].forEach((name, column) => {
    const points = series.map((point) => [point[0], point[column + 1]]);
    timeChart($(`${name}-chart`), points, marks, name !== "level");
  });
  if (spectra) spectrumChart($("spectrum"), spectra);
  showEvents(events);
}

async function refresh() {
  const response = await get("now.json", { span: $("span").value }).catch(() => null);
  if (response?.ok) show(await response.json());
  else showHealth(response ? "The token has changed" : "musum is not answering", true);
}

async function download() {
  const button = $("download");
  const label = button.textContent;
  Object.assign(button, { disabled: true, textContent: "Summarizing…" });
  $("notice").hidden = true;
  try {
    const response = await get("summary.wav");
    if (!response.ok) throw new Error(await response.text());
    const href = URL.createObjectURL(await response.blob());
    const stamp = new Date().toISOString().slice(0, 19).replaceAll(/[-:]/g, "");
    Object.assign(document.createElement("a"), { href, download: `summary-${stamp}Z.wav` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    Object.assign($("notice"), { hidden: false, textContent: error.message });
  }
  Object.assign(button, { disabled: false, textContent: label });
}

$("download").addEventListener("click", download);
$("span").addEventListener("change", refresh);
(function poll() {
  refresh().finally(() => setTimeout(poll, 1000));
})();
