// Playing and downloading summaries, each with a caption that says what it covers.

import { $, address, write } from "./connection.js";
import { length, moment } from "./format.js";

const UNREACHABLE = "The summary could not be fetched, because musum is not answering. Try again when it is back.";
let fetching = new AbortController();
let latest = null; // state

// A finished window has a start and an end. For an open one, only the present is given.
const period = (times) => (times.length > 1 ? `from ${times.map(moment).join(" to ")}` : `up to ${moment(times[0])}`);

function showNotice(notice) {
  Object.assign($("notice"), { hidden: !notice, textContent: notice });
}

async function fetchSummary(path) {
  try {
    const response = await fetch(address(path), { signal: fetching.signal });
    if (!response.ok) return showNotice(await response.text());
    return {
      blob: await response.blob(),
      name: response.headers.get("Content-Disposition").split('"')[1],
      heard: Number(response.headers.get("Musum-Heard")),
      times: JSON.parse(response.headers.get("Musum-Times")),
    };
  } catch {
    return showNotice(UNREACHABLE);
  }
}

function play({ blob }) {
  URL.revokeObjectURL($("player").src);
  $("player").src = URL.createObjectURL(blob);
  $("player").play().catch(() => {}); // a browser may insist on the player's own button
}

function download({ blob, name }) {
  const href = URL.createObjectURL(blob);
  if (latest?.is_list) name = name.replace("summary", () => latest.source);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function bindButton(id, path, use, verb) {
  const button = $(id);
  button.addEventListener("click", async () => {
    button.disabled = true;
    showNotice("");
    const caption = $("caption").textContent;
    write($("caption"), "Summarizing…");
    const summary = await fetchSummary(path);
    button.disabled = false;
    if (!summary) return write($("caption"), caption);
    use(summary);
    write($("caption"), `${verb}: a summary of the ${length(summary.heard)} heard ${period(summary.times)}.`);
  });
}

bindButton("play", "summary.wav", play, "In the player");
bindButton("download", "summary.wav", download, "Downloaded");
bindButton("play-full", "last", play, "In the player");
bindButton("download-full", "last", download, "Downloaded");

export function showSummaries(state) {
  const { has_windows, covered, last_full } = state;
  // A refusal for want of audio, or of sound, no longer holds once there is some.
  if ((covered && !latest?.covered) || (state.spectra && !latest?.spectra)) showNotice("");
  latest = state;
  write($("current"), has_windows ? "This window so far" : "So far");
  write($("covered"), covered ? `covers ${length(covered)}` : "no audio yet");
  $("full").hidden = !(has_windows && last_full);
  if (last_full) write($("full-covered"), `covers ${length(last_full.heard)} ${period(last_full.period)}`);
}

// A request on a stalled connection would otherwise keep its button disabled for ever.
export function onConnectionChange(isConnected) {
  if (isConnected) return showNotice("");
  if (latest?.ending) return;
  fetching.abort();
  fetching = new AbortController();
}
