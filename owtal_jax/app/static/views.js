// Which view is on screen. The address keeps it, the open video and the search, for Back and reloads.

import { $ } from "./dom.js";
import { catchUp } from "./state.js";

export const VIEWS = ["videos", "search", "unknown", "train", "export"];
const listeners = [];

export let view = null;

export const onView = (listener) => listeners.push(listener);
const place = () => new URLSearchParams(location.hash.slice(1));
export const remembered = (key) => place().get(key);

export function remember(key, value, isNewPage = false) {
  const changed = place();
  changed.set(key, value);
  history[isNewPage ? "pushState" : "replaceState"](null, "", `#${changed}`);
}

export function showView(name) {
  remember("view", name, view !== null && remembered("view") !== name);
  view = name;
  for (const each of VIEWS) {
    $(`${each}-view`).hidden = each !== name;
    $(`to-${each}`).ariaCurrent = each === name ? "page" : null;
  }
  for (const listener of listeners) listener(name);
  catchUp();
}

addEventListener(
  "popstate",
  () => VIEWS.includes(remembered("view")) && showView(remembered("view")),
);
