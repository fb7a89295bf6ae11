// The list of all stations, with those in trouble first.

import { $, address, poll, showHealth, write } from "./connection.js";
import { sinceAndCause, count, gaps, moment, mutedUntil, number } from "./format.js";

const QUIETEST = -70; // dBFS at the bottom of a sparkline
const rows = new Map();

function rowOf(name) {
  if (!rows.has(name)) {
    const row = $("station").content.firstElementChild.cloneNode(true);
    Object.assign(row.querySelector("a"), { textContent: name, href: address("./", { station: name }) });
    rows.set(name, row);
  }
  return rows.get(name);
}

function sparkline(levels) {
  const start = 72 - levels.length;
  const points = levels.map((level, i) => `${start + i},${-Math.min(Math.max(level, QUIETEST + 2), 0)}`);
  return levels.length ? `M${start},70L${points.join(" ")}V70z` : "";
}

// Each fault has a line of its own. Lines are rewritten in place, so that a selection survives.
function showNews(news, station, now) {
  const conditions = [station, ...station.other_faults];
  while (news.children.length > conditions.length) news.lastChild.remove();
  conditions.forEach((condition, i) => {
    const line = news.children[i] ?? news.appendChild(news.firstElementChild.cloneNode(true));
    line.className = condition.tone;
    write(line.querySelector(".state"), condition.label);
    write(line.querySelector(".detail"), sinceAndCause(condition, now) || (station.title ?? ""));
  });
}

function showRow(station, now) {
  const row = rowOf(station.source);
  const { status } = station;
  row.className = `row ${station.tone}`;
  showNews(row.querySelector(".news"), station, now);
  const cells = {
    mute: station.mute ? mutedUntil(station.mute) : "",
    level: status && status.level > -120 ? status.level.toFixed(0) : "–",
    drift: number(status?.drift),
    gaps: gaps(station, now).join(""),
  };
  for (const [name, text] of Object.entries(cells)) write(row.querySelector(`.${name}`), text);
  row.querySelector("path").setAttribute("d", sparkline(station.levels));
  return row;
}

function showOverall({ stations, ending, time }) {
  const having = (...tones) => stations.filter(({ tone }) => tones.includes(tone)).length;
  const troubled = having("bad", "warn");
  const muted = stations.filter(({ tone, mute }) => tone === "idle" && mute).length;
  if (ending?.cause) showHealth("Failed", "bad", `musum stopped at ${moment(time)}: ${ending.cause}`);
  else if (ending) showHealth("Finished", "idle", `musum finished at ${moment(time)}.`);
  else if (stations.some(({ state }) => state === "stopping")) showHealth("Stopping", "idle", "musum is writing its last summaries.");
  else if (troubled) showHealth(`${troubled} in trouble`, having("bad") ? "bad" : "warn");
  else if (having("idle")) showHealth(`${having("good")} listening${muted ? `, ${muted} muted` : ""}`, "idle");
  else showHealth("All listening", "good");
}

poll((state) => {
  const { stations, notice, time } = state;
  if (!stations) return location.reload(); // a single run has taken this port
  write($("source"), count(stations.length, "station"));
  showOverall(state);
  write($("notice"), notice ?? "");
  $("notice").hidden = !notice;
  const wanted = stations.map((station) => showRow(station, time));
  const shown = $("stations").children;
  // Rows move only when the order changes, so that a link keeps its focus.
  if (wanted.length !== shown.length || wanted.some((row, i) => row !== shown[i])) {
    $("stations").replaceChildren(...wanted);
  }
});
