// Numbers and times as text.

export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const fixed = (number, places = 3) => number?.toFixed(places) ?? "–";
export const percent = (share, places = 0) =>
  share === null ? "–" : `${(100 * share).toFixed(places)}%`;
export const dateOf = (timestamp) => timestamp?.slice(0, 10);
export const valueText = (value) => (Array.isArray(value) ? value.join(", ") : String(value));

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

/** As in "in 2 minutes", or "3 hours ago" for a negative number. */
export function fromNow(seconds) {
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? UNITS.at(-1);
  return new Intl.RelativeTimeFormat("en").format(Math.trunc(seconds / size), unit);
}

export const ago = (seconds) => (seconds < 60 ? "just now" : fromNow(-seconds));
