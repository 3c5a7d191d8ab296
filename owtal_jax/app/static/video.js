// The open video: what the server holds, with the edits that are on their way laid over it.

import { get, inOrder, request } from "./api.js";
import { $ } from "./dom.js";
import { edit, whenSaved } from "./edits.js";
import { Frames } from "./frames.js";
import { complain } from "./notices.js";
import { onChange } from "./state.js";
import { remember, showView } from "./views.js";

const getVideo = inOrder();
const listeners = [];
let stored = null;
let drafts = [];
let selectedKey = null;
let footage = {}; // {stamp, frames}, which are asked for once.
let modelled = {}; // {key, curves}, likewise.

export let openId = null;
/** Null while it loads. Its `items` are its marks and proposals, in order of time. */
export let video = null;

export const onVideo = (listener) => listeners.push(listener);
export const selected = () => video && shownItems().find((item) => item.key === selectedKey);
export const shownItems = () =>
  video.items.filter((item) => !item.rejected || $("show-rejected").checked);
export const proposals = () => video.items.filter((item) => item.kind === "proposal");

// A file in milliseconds moves a time by less than one, which is not to lose the selection.
const inMilliseconds = (time) => time && Math.ceil(time * 1000 - 1e-3);

/** A mark is known by all that its row holds, and two that hold the same by their order. */
function keyOf({ start, end, label, rejected, score, extra = {} }) {
  return JSON.stringify([...[start, end].map(inMilliseconds), label, rejected ?? score, extra]);
}

export function select(item) {
  selectedKey = item?.key ?? null;
  update();
}

export async function openVideo(id) {
  if (id !== openId) stored = selectedKey = null;
  openId = id;
  showView("videos");
  remember("video", id);
  update();
  await load().catch((error) => complain(error.message));
}

/** Shows the changes at once, without the proposals that they settle, and saves them. */
export async function change(changes, what, { settles = [], selects } = {}) {
  const { id, stamp } = video;
  const draft = { stamp, changes: changes.map((each) => ({ video: id, stamp, ...each })), settles };
  drafts.push(draft);
  if (selects !== undefined) selectedKey = selects && keyOf(selects);
  update();
  const isSaved = await edit(draft.changes, what);
  drafts = drafts.filter((each) => each !== draft);
  if (isSaved && stored) stored = applied(stored, draft);
  update();
  if (!drafts.length) reload();
}

export const reload = () => load().catch(() => {}); // If the server is gone, the next poll says so.

async function load() {
  if (openId === null) return;
  const [id, edits] = [openId, whenSaved()];
  await edits;
  const asked = stored?.id === id ? { id, stamp: stored.stamp } : { id };
  let answer;
  try {
    answer = await getVideo("video", asked);
    if (answer && id === openId) await loadParts(answer);
  } catch (error) {
    if (error.status !== 404) throw error;
    if (id === openId) close(`${error.message} Any labels that it had are kept.`);
    return;
  }
  if (!answer || id !== openId || (stored && edits !== whenSaved())) return;
  if (JSON.stringify(answer) === JSON.stringify(stored)) return;
  if (stored?.duration && stored.stamp !== answer.stamp) {
    complain(`${id} has changed on the disk, and is shown as it is now.`);
  }
  if (answer.id !== id) remember("video", openId = answer.id); // Its file was renamed.
  stored = answer;
  update();
}

async function loadParts({ id, stamp, duration, model }) {
  if (duration && footage.stamp !== stamp) {
    const bytes = await request(`api/frames?${new URLSearchParams({ id, stamp })}`, "arrayBuffer");
    if (id === openId || stamp === stored?.stamp) {
      footage = { stamp, frames: new Frames(new Float64Array(bytes)) };
    }
  }
  if (model && modelled.key !== stamp + model) {
    const { times, curves = {} } = await get("curves", { id, stamp }) ?? {};
    const decoded = Object.entries(curves).map((
      [label, text],
    ) => [label, { times, levels: Uint8Array.from(atob(text), (byte) => byte.charCodeAt()) }]);
    if (id === openId) modelled = { key: stamp + model, curves: new Map(decoded) };
  }
}

function close(message) {
  openId = stored = selectedKey = null;
  complain(message);
  update();
}

function applied(before, { stamp, changes, settles }) {
  if (stamp !== before.stamp) return before;
  let { marks, checked, again } = before;
  for (const each of changes) {
    const at = marks.findIndex((mark) => keyOf(mark) === keyOf(each.before ?? each.after ?? {}));
    if (each.before && at >= 0) marks = marks.toSpliced(at, 1, ...[each.after].filter(Boolean));
    else if (each.after && !each.before && at < 0) marks = [...marks, each.after];
    if (each.checked !== undefined) [checked, again] = [each.checked, []];
  }
  const settled = new Set(settles.map(keyOf));
  const proposals = before.proposals.filter((proposal) => !settled.has(keyOf(proposal)));
  return { ...before, marks, checked, again, proposals };
}

function update() {
  video = stored && { ...drafts.reduce(applied, stored) };
  if (video) {
    const marks = video.marks.map((m) => ({ ...m, kind: m.rejected ? "rejected" : "label" }));
    const taken = new Set();
    video.items = [...marks, ...video.proposals.map((each) => ({ ...each, kind: "proposal" }))]
      .map((item) => {
        let key = keyOf(item);
        while (taken.has(key)) key += "'";
        taken.add(key);
        return { ...item, key };
      })
      .sort((a, b) => (a.start ?? -1) - (b.start ?? -1) || a.label.localeCompare(b.label));
    // A file that cannot be read has no frames, but may have marks.
    video.frames = video.duration && footage.stamp === video.stamp
      ? footage.frames
      : Frames.even(Math.max(1, ...video.items.map((item) => item.end ?? item.start)));
    video.duration = video.frames.duration;
    video.curves = modelled.key === video.stamp + video.model ? modelled.curves : new Map();
  }
  for (const listener of listeners) listener();
}

onChange(load);
