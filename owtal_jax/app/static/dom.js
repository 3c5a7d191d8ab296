// Small helpers for drawing. Names reach the page only as text.

export { clamp, clock, element } from "../shared/timeline.js";
import { clock, element } from "../shared/timeline.js";

const TAIL = 9;

export const $ = (id) => document.getElementById(id);

export function count(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

export function times({ start, end }, duration = end ?? start) {
  if (start === null) return "whole video";
  return [start, end].filter((time) => time !== null).map((t) => clock(t, duration, 2)).join(" – ");
}

/** Leaves unchanged text alone, so that a screen reader does not repeat it and it can be copied. */
export function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

/** Hides the element while there is nothing to say. */
export function setNote(id, text) {
  setText(id, text ?? "");
  $(id).hidden = !text;
}

/** A null share shows that work goes on, with no end known. */
export function setProgress(id, share) {
  if (share === null) $(id).removeAttribute("value");
  else $(id).value = share;
}

/** A name that loses its middle where there is no room, as names often differ only at the end. */
export function middleElided(name) {
  const letters = [...name];
  const parts = [letters.slice(0, -TAIL), letters.slice(-TAIL)];
  const spans = parts.map((part) => element("span", {}, part.join("")));
  // Scripts that join their letters, or run from the right, cannot be cut in two.
  const isPlain = /^[\p{sc=Latin}\p{sc=Common}]*$/u.test(name);
  return element(
    "span",
    { className: "elided", title: name },
    ...(isPlain ? spans : [element("span", {}, name)]),
  );
}

/** The stamp keeps a browser from showing its copy of a file that has since changed. */
export function picture(id, stamp, time) {
  const src = `picture?${new URLSearchParams({ id, stamp, ...(time && { t: time }) })}`;
  const onerror = ({ target }) => target.style.visibility = "hidden";
  const properties = { loading: "lazy", fetchPriority: "low", alt: "", onerror, src };
  return element("span", { className: "picture" }, element("img", properties));
}
