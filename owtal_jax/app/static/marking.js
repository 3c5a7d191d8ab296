// What the user can do to the open video's marks and proposals.

import { UNKNOWN } from "./classes.js";
import { clamp, count } from "./dom.js";
import { rounded } from "./frames.js";
import { openNextUnchecked } from "./list.js";
import { askName } from "./naming.js";
import { say } from "./notices.js";
import { goTo, pause } from "./playback.js";
import { change, proposals, video } from "./video.js";

/** What a mark has that says there is no action at all. */
export const NO_ACTION = { label: UNKNOWN, rejected: true };

/** Only the fields that the server knows. A row's own times stay as they are. */
export function markOf({ start, end, label, rejected = false, extra = {}, kind }) {
  if (kind === "proposal") [start, end] = [start, end].map(rounded);
  return { start, end, label, rejected, extra };
}

export function nameOf({ label, rejected }) {
  if (!rejected) return label;
  return label === UNKNOWN ? "no action" : `not ${label}`;
}

export async function accept(item) {
  if (item.kind === "label") return say("This is accepted already.");
  const label = await nameFor(item);
  if (label) settle(item, { label, rejected: false }, `accept ${label}`);
}

/** Rejects a proposal. A mark is removed, be it a label or a rejection. */
export function reject(item) {
  if (item.kind === "proposal") return settle(item, { rejected: true }, `reject ${item.label}`);
  change([{ before: markOf(item) }], `remove ${nameOf(item)}`, { selects: null });
}

export const rejectAll = (item) => settle(item, NO_ACTION, "mark that there is no action");

export async function rename(item) {
  const suggestion = item.label === UNKNOWN ? "" : item.label;
  const label = await ask("Rename to", { suggestion, guesses: item.guesses });
  if (label) replace(item, { label, rejected: false }, `rename ${item.label} to ${label}`);
}

/** To correct a proposal's times is to accept it. */
export async function retime(item, { start, end }) {
  if (item.start === null) return say("This label is of the whole video, and has no times.");
  if (end !== null && end <= start) return say("A segment ends after it starts.");
  if (start === item.start && end === item.end) return;
  if (item.kind !== "proposal") return replace(item, { start, end }, `move ${nameOf(item)}`);
  const label = await nameFor(item);
  if (label) replace(item, { start, end, label }, `move and accept ${label}`);
}

/** The item's times, so many frames later, as far as the video allows. */
export function shifted({ start, end }, by) {
  const { frames } = video;
  const first = frames.at(start);
  const last = end === null ? first : Math.max(frames.lastBefore(end), first);
  const moved = clamp(by, -first, frames.last - last);
  return { ...frames.stretch(first + moved, last + moved), ...(end === null && { end }) };
}

/** Adds a segment, or a point if `end` is null. Without a label, it asks for one. */
export async function add({ start, end }, { label, rejected = false } = {}) {
  if (!label || (label === UNKNOWN && !rejected)) {
    label = await ask(`Name the ${end === null ? "point" : "segment"}`);
  }
  if (!label) return;
  const after = markOf({ start, end, label, rejected });
  change([{ after }], `add ${nameOf(after)}`, { selects: rejected ? null : after });
}

export function toggleChecked() {
  const checked = !video.checked;
  change([{ checked }], `mark ${video.id} as ${checked ? "checked" : "not checked"}`);
}

/** In a video that was checked before, what is still proposed was left out on purpose. */
export function acceptable() {
  const isOpen = ({ label }) => !video.again.length || video.again.includes(label);
  return video.checked ? [] : proposals().filter((item) => item.wins && isOpen(item));
}

/** Accepts these proposals and checks the video in one edit, and opens the next. */
export function finish(accepted) {
  const marks = accepted.toSorted((a, b) => b.score - a.score)
    .map((item) => ({ after: markOf(item), unless_settled: true }));
  const changes = [...marks, { checked: true }];
  const what = accepted.length ? `accept ${count(accepted.length, "proposal")} and ` : "";
  change(changes, `${what}mark ${video.id} as checked`, { settles: accepted });
  openNextUnchecked();
}

async function ask(...question) {
  const { stamp } = video;
  pause();
  const name = await askName(...question);
  return stamp === video?.stamp ? name : null;
}

function nameFor({ label, guesses }) {
  return label === UNKNOWN ? ask("Name this action", { suggestion: "", guesses }) : label;
}

function replace(item, fields, what, next) {
  const after = markOf({ ...item, ...fields });
  const isProposal = item.kind === "proposal";
  const outcome = { settles: isProposal ? [item] : [], selects: next ?? after };
  change([{ before: isProposal ? null : markOf(item), after }], what, outcome);
}

// The next proposal is selected, so that one key settles each in turn.
function settle(item, fields, what) {
  const open = item.kind === "proposal" ? proposals().filter(({ key }) => key !== item.key) : [];
  const next = open.find(({ start }) => start >= item.start) ?? open[0];
  replace(item, fields, what, next);
  if (next) goTo(next);
}
