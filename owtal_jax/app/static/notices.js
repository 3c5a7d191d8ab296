// What has just happened, and what has just failed.

import { $ } from "./dom.js";

const READING_MS = 5000;
let shownAt = 0;

export function say(text) {
  $("said").textContent = text;
}

export function complain(text) {
  $("failure-text").textContent = text;
  $("failure").hidden = false;
  shownAt = performance.now();
}

export function dismiss() {
  $("failure").hidden = true;
}

/** Someone who edits quickly must still see that an edit was lost. */
export function dismissIfRead() {
  if (performance.now() - shownAt > READING_MS) dismiss();
}

$("dismiss").onclick = dismiss;
