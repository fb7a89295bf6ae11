// Asks musum for its state once a second, and marks the page as stale when no answer comes.
// Text is only ever set as textContent, so a station's title cannot inject HTML.

import { moment } from "./format.js";

const TIMEOUT = 4000; // ms to wait for an answer
const here = new URLSearchParams(location.search);

export const station = here.get("station");
export const $ = (id) => document.getElementById(id);

// Returns a URL with this page's token and station. Pass null for either to leave it out.
export function address(path, query = {}) {
  const all = Object.entries({ token: here.get("token"), station, ...query });
  return `${path}?${new URLSearchParams(all.filter(([, value]) => value !== null))}`;
}

// Leaves an element alone if it would not change, which keeps a selection in it alive.
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function showHealth(label, tone, why = "") {
  write($("health"), label);
  $("health").className = `pill ${tone}`;
  write($("why"), why);
  Object.assign($("banner"), { hidden: !why, className: tone });
  const title = `${["bad", "warn"].includes(tone) ? "⚠ " : ""}${label} · ${$("source").textContent}`;
  if (document.title !== title) document.title = title;
}

// Calls `show` with each new state, and `onChange` when contact is lost or regained.
// Returns a function that asks for the state immediately.
export function poll(show, { query = () => ({}), onChange = () => {} } = {}) {
  let last = null; // the latest state
  let answered = Date.now();
  let isAsking = false;
  let isLost = false;

  function setLost(value) {
    document.body.classList.toggle("stale", value);
    if (isLost !== value) onChange(!(isLost = value));
  }

  function lose(label, why) {
    setLost(true);
    const age = last ? ` Last contact was at ${moment(last.time)}, and the figures are from then.` : "";
    showHealth(label, "bad", why + age);
  }

  function loseConnection() {
    if (last?.ending) return; // musum said that it was stopping
    $("unlock").hidden = true;
    lose("Lost contact", "musum is not answering: it may have stopped, or the connection to it has. This page keeps trying.");
  }

  async function ask() {
    if (isAsking) return;
    isAsking = true;
    let response, text;
    try {
      response = await fetch(address("now.json", query()), { signal: AbortSignal.timeout(TIMEOUT) });
      text = await response.text();
    } catch {
      return loseConnection();
    } finally {
      isAsking = false;
    }
    answered = Date.now();
    $("unlock").hidden = response.status !== 403;
    if (response.status === 403) return lose("Token needed", text);
    if (response.status === 404) return lose("Not watched", text);
    if (!response.ok) return loseConnection();
    last = JSON.parse(text);
    setLost(Boolean(last.ending));
    show(last);
  }

  $("unlock").addEventListener("submit", (event) => {
    event.preventDefault();
    location.search = address("", { token: event.target.token.value });
  });
  new Worker("static/tick.js").onmessage = () => {
    if (Date.now() - answered > 2 * TIMEOUT) loseConnection(); // as after the computer has slept
    ask();
  };
  document.addEventListener("visibilitychange", ask);
  ask();
  return ask;
}
