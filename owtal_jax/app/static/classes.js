// The folder's classes: each one's key and colour, and the class that a typed name means.

import { state } from "./state.js";

export const UNKNOWN = "unknown";
export const CLASS_KEYS = [
  ..."1234567890QWYBH",
  ...[..."QWYBHACEGIJOPRSUV"].map((k) => `Shift+${k}`),
];

export const classes = () => state.classes.filter(Boolean);
export const keyFor = (label) => CLASS_KEYS[state.classes.indexOf(label)];
export const classFor = (key) => state.classes[CLASS_KEYS.indexOf(key)];

/** Eight hues, far from one to the next. Those that lie nearest differ in lightness too. */
export function colourOf(label) {
  const place = state.classes.indexOf(label);
  return `--hue:${250 + 135 * place + 20 * (place >> 3)};--shade:${(place + (place >> 3)) % 2}`;
}

/** As the server stores it, so that a mark can be edited again before the server has answered. */
export const tidy = (name) => name.normalize("NFC").trim().replace(/\s+/g, " ");

/** As in core/annotations/classes.py. */
export function spelling(name) {
  const text = name.normalize("NFKC").toLowerCase();
  return text.replace(/[-\s_.,;:!?。、](?!\d)/g, "") || text;
}

/** The class that differs from this name only in case or punctuation, if there is one. */
export function spelt(name) {
  return classes().find((own) => own === name) ??
    classes().find((own) => spelling(own) === spelling(name));
}

/** The class that this name is only the beginning of, if it is none itself. */
export function completed(name) {
  if (!name || spelt(name)) return;
  return classes().find((own) => spelling(own).startsWith(spelling(name)));
}
