// The open video: what the server holds, with the edits that are on their way laid over it.

import { inOrder } from "./api.js";
import { edit, whenSaved } from "./edits.js";
import { complain } from "./notices.js";
import { onChange } from "./state.js";
import { remember, showView } from "./views.js";

const getVideo = inOrder();
const listeners = [];
let stored = null;
let drafts = [];
let selectedKey = null;

export let openId = null;
/** Null while it loads. Its `items` are its marks and proposals, in order of time. */
export let video = null;

export const onVideo = (listener) => listeners.push(listener);
export const selected = () => video?.items.find((item) => item.key === selectedKey);
export const proposals = () => video.items.filter((item) => item.kind === "proposal");

export function keyOf({ start, end, label, rejected, score }) {
  return JSON.stringify([start, end, label, rejected ?? score]);
}

export function select(item) {
  selectedKey = item ? keyOf(item) : null;
  update();
}

export async function openVideo(id) {
  const isOther = id !== openId;
  remember("video", openId = id);
  if (isOther) stored = selectedKey = null;
  showView("videos");
  update();
  await load().catch((error) => complain(error.message));
}

/** Shows the changes at once, without the proposals that they settle, and saves them. */
export async function change(changes, what, { settles = [], selects } = {}) {
  const id = openId;
  const draft = { id, changes: changes.map((each) => ({ video: id, ...each })), settles };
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
  const answer = await getVideo("video", { id });
  if (!answer || id !== openId || (stored && edits !== whenSaved())) return;
  if (JSON.stringify(answer) === JSON.stringify(stored)) return;
  stored = answer;
  update();
}

function applied(before, { id, changes, settles }) {
  if (id !== before.id) return before;
  let { marks, checked } = before;
  for (const each of changes) {
    if (each.before && !marks.some((mark) => keyOf(mark) === keyOf(each.before))) continue;
    const gone = [each.before, each.after].filter(Boolean).map(keyOf);
    marks = [...marks.filter((mark) => !gone.includes(keyOf(mark))), each.after].filter(Boolean);
    checked = each.checked ?? checked;
  }
  const settled = new Set(settles.map(keyOf));
  const proposals = before.proposals.filter((proposal) => !settled.has(keyOf(proposal)));
  return { ...before, marks, checked, proposals };
}

function update() {
  video = stored && { ...drafts.reduce(applied, stored) };
  if (video) {
    const marks = video.marks.map((m) => ({ ...m, kind: m.rejected ? "rejected" : "label" }));
    video.items = [...marks, ...video.proposals.map((each) => ({ ...each, kind: "proposal" }))]
      .map((item) => ({ ...item, key: keyOf(item) }))
      .sort((a, b) => (a.start ?? -1) - (b.start ?? -1) || a.label.localeCompare(b.label));
    // A file that cannot be read has no length, but may have marks.
    video.duration ||= Math.max(1, ...video.items.map((item) => item.end ?? item.start));
  }
  for (const listener of listeners) listener();
}

onChange(load);
