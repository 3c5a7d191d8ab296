// Which view is on screen. The address keeps it and the open video, so that a reload does too.

import { $ } from "./dom.js";
import { catchUp } from "./state.js";

export const VIEWS = ["videos", "search", "unknown", "train", "export"];
const listeners = [];

export let view = null;

export const onView = (listener) => listeners.push(listener);
export const remembered = (key) => new URLSearchParams(location.hash.slice(1)).get(key);

export function remember(key, value) {
  const place = new URLSearchParams(location.hash.slice(1));
  place.set(key, value);
  history.replaceState(null, "", `#${place}`);
}

export function showView(name) {
  remember("view", view = name);
  for (const each of VIEWS) {
    $(`${each}-view`).hidden = each !== name;
    $(`to-${each}`).ariaCurrent = each === name ? "page" : null;
  }
  for (const listener of listeners) listener(name);
  catchUp();
}
