// What the user can do to the open video's marks and proposals.

import { clamp, count } from "./dom.js";
import { openNextUnchecked } from "./list.js";
import { askName } from "./naming.js";
import { say } from "./notices.js";
import { goTo, pause, timeline } from "./playback.js";
import { change, openId, proposals, video } from "./video.js";

export const UNKNOWN = "unknown";
const LEAST_LENGTH_S = 0.05;

const round = (time) => time === null ? null : Math.round(time * 100) / 100;

/** Only the fields that the server knows, at the precision that it keeps. */
export function markOf({ start, end, label, rejected = false, extra = {} }) {
  return { start: round(start), end: round(end), label, rejected, extra };
}

export async function accept(item) {
  if (item.kind === "label") return say("This is accepted already.");
  const label = await nameFor(item);
  if (label) settle(item, { label, rejected: false }, `accept ${label}`);
}

/** Rejects a proposal. A mark is removed, be it a label or a rejection. */
export function reject(item) {
  if (item.kind === "proposal") return settle(item, { rejected: true }, `reject ${item.label}`);
  const what = `remove ${item.rejected ? "the rejection of " : ""}${item.label}`;
  change([{ before: markOf(item) }], what, { selects: null });
}

export async function rename(item) {
  const label = await ask("Rename to", item.label === UNKNOWN ? "" : item.label, item.guesses);
  if (label) replace(item, { label, rejected: false }, `rename ${item.label} to ${label}`);
}

/** To correct a proposal's times is to accept it. */
export async function retime(item, { start, end }) {
  if (item.start === null) return say("This label is of the whole video, and has no times.");
  if (end !== null && end - start < LEAST_LENGTH_S) return say("A segment ends after it starts.");
  if (round(start) === item.start && round(end) === item.end) return;
  if (item.kind !== "proposal") return replace(item, { start, end }, `move ${item.label}`);
  const label = await nameFor(item);
  if (label) replace(item, { start, end, label }, `move and accept ${label}`);
}

/** The item's times, moved as far as the video allows. */
export function shifted({ start, end }, seconds) {
  const by = clamp(seconds, -start, Math.max(timeline.duration - (end ?? start), 0));
  return { start: start + by, end: end === null ? null : end + by };
}

/** Adds a segment, or a point if `end` is null. */
export async function add({ start, end }, label) {
  if (end !== null && end - start < LEAST_LENGTH_S) return say("A segment ends after it starts.");
  if (!label || label === UNKNOWN) {
    label = await ask(`Name the ${end === null ? "point" : "segment"}`);
  }
  if (!label) return;
  const after = markOf({ start, end, label });
  change([{ after }], `add ${label}`, { selects: after });
}

export function toggleChecked() {
  const checked = !video.checked;
  change([{ checked }], `mark ${video.id} as ${checked ? "checked" : "not checked"}`);
}

/** In a video that was checked before, what is still proposed was left out on purpose. */
export function acceptable() {
  return video.checked ? [] : proposals().filter((item) => item.label !== UNKNOWN);
}

/** Accepts these proposals and checks the video in one edit, and opens the next. */
export function finish(accepted) {
  const marks = accepted.map((item) => ({ after: markOf(item), unless_settled: true }));
  const changes = [...marks, { checked: true }];
  const what = accepted.length ? `accept ${count(accepted.length, "proposal")} and ` : "";
  change(changes, `${what}mark ${video.id} as checked`, { settles: accepted });
  openNextUnchecked();
}

async function ask(...question) {
  const id = openId;
  pause();
  const name = await askName(...question);
  return id === openId ? name : null;
}

function nameFor({ label, guesses }) {
  return label === UNKNOWN ? ask("Name this action", "", guesses) : label;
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
