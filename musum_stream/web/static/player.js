// Playing and downloading summaries, each with what it stands for.

import { $, address, write } from "./contact.js";
import { length, moment } from "./words.js";

const UNREACHABLE = "The summary could not be fetched, because musum is not answering. Try again when it is back.";
let fetching = new AbortController();
let latest = null; // state

// A finished window has a start and an end. For an open one, only the present is given.
const period = (times) => (times.length > 1 ? `from ${times.map(moment).join(" to ")}` : `up to ${moment(times[0])}`);

function tell(notice) {
  Object.assign($("notice"), { hidden: !notice, textContent: notice });
}

async function fetchSummary(path) {
  try {
    const response = await fetch(address(path), { signal: fetching.signal });
    if (!response.ok) return tell(await response.text());
    return {
      blob: await response.blob(),
      name: response.headers.get("Content-Disposition").split('"')[1],
      heard: Number(response.headers.get("Musum-Heard")),
      times: JSON.parse(response.headers.get("Musum-Times")),
    };
  } catch {
    return tell(UNREACHABLE);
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

function offer(id, path, use, verb) {
  const button = $(id);
  button.addEventListener("click", async () => {
    button.disabled = true;
    tell("");
    const caption = $("caption").textContent;
    write($("caption"), "Summarizing…");
    const summary = await fetchSummary(path);
    button.disabled = false;
    if (!summary) return write($("caption"), caption);
    use(summary);
    write($("caption"), `${verb}: a summary of the ${length(summary.heard)} heard ${period(summary.times)}.`);
  });
}

offer("play", "summary.wav", play, "In the player");
offer("download", "summary.wav", download, "Downloaded");
offer("play-full", "last", play, "In the player");
offer("download-full", "last", download, "Downloaded");

export function showOffers(state) {
  const { has_windows, covered, last_full } = state;
  if (covered && !latest?.covered) tell(""); // "no audio has arrived" no longer holds
  latest = state;
  write($("current"), has_windows ? "This window so far" : "So far");
  write($("covered"), covered ? `covers ${length(covered)}` : "nothing heard yet");
  $("full").hidden = !(has_windows && last_full);
  if (last_full) write($("full-covered"), `covers ${length(last_full.heard)} ${period(last_full.period)}`);
}

// A request on a stalled connection would otherwise hold its button for good.
export function onContact(hasContact) {
  if (hasContact) return tell("");
  if (latest?.ending) return;
  fetching.abort();
  fetching = new AbortController();
}
