// Numbers and times as people read them. Times are Unix seconds, shown in the browser's zone.

export function number(value) {
  return value > 1e-3 ? value.toLocaleString("en", { maximumSignificantDigits: 3 }) : "–";
}

export function length(seconds) {
  if (seconds > 0 && seconds < 0.095) return `${seconds.toPrecision(1)} s`;
  if (seconds < 59.95) return `${Math.max(seconds, 0).toFixed(1)} s`;
  const whole = Math.round(seconds);
  const parts = [[whole / 86400, "d"], [(whole / 3600) % 24, "h"], [(whole / 60) % 60, "min"], [whole % 60, "s"]];
  const first = parts.findIndex(([count]) => count >= 1);
  const shown = parts.slice(first, first + 2).filter(([count]) => count >= 1);
  return shown.map(([count, unit]) => `${Math.floor(count)} ${unit}`).join(" ");
}

// The date is left out only for today, and the year for this year.
export function moment(time) {
  const date = new Date(time * 1000);
  const day = date.toDateString() === new Date().toDateString() ? {} : { day: "numeric", month: "short" };
  const year = date.getFullYear() === new Date().getFullYear() ? {} : { year: "numeric" };
  return date.toLocaleString([], { ...day, ...year, hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
}

export const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;

// What follows a station's label: since when, and why.
export function sinceAndCause({ lasts, since, cause }, now) {
  if (since === null) return "";
  const when = lasts ? `since ${moment(since)} (${length(now - since)})` : `at ${moment(since)}`;
  return cause ? `${when} · ${cause}` : when;
}

export const mutedUntil = ({ until }) => (until === null ? "muted with no end" : `muted until ${moment(until)}`);

// Returns the number of gaps and their total length, including an outage that has not ended yet.
export function gaps({ gaps, missed, gap_since }, now) {
  if (gap_since !== null) return [`${gaps + 1}`, ` (${length(missed + now - gap_since)} so far)`];
  return gaps ? [`${gaps}`, ` (${length(missed)})`] : ["None", ""];
}
