// What has just happened, and what has just failed.

import { $ } from "./dom.js";

export function say(text) {
  $("said").textContent = text;
}

/** Stays until it is dismissed, or the user makes another edit. */
export function complain(text) {
  $("failure-text").textContent = text;
  $("failure").hidden = false;
}

export function dismiss() {
  $("failure").hidden = true;
}

$("dismiss").onclick = dismiss;
