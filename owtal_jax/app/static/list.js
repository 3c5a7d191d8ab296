// The list of videos. Rows change in place, and move only when the user asks.

import { inOrder } from "./api.js";
import { $, count, element, middleElided, picture, setText } from "./dom.js";
import { whenSaved } from "./edits.js";
import { say } from "./notices.js";
import { onChange, state } from "./state.js";
import { onVideo, openId, openVideo } from "./video.js";
import { onView, remembered, showView, view } from "./views.js";

const STATUSES = {
  unchecked: "Unchecked",
  partly: "Partly checked",
  again: "To look at again",
  checked: "✓ Checked",
};
const getEntries = inOrder();
const rows = new Map();
let ranked = []; // The ids in the server's order.
let current = null;
let hasBegun = false;

// Making a thousand pictures at once would delay the list.
const nearby = new IntersectionObserver((seen) => {
  for (const { target } of seen.filter((each) => each.isIntersecting)) {
    target.firstChild.replaceWith(picture(target.entry.id, target.entry.stamp));
    nearby.unobserve(target);
  }
}, { root: $("list"), rootMargin: "300px" });

const listed = () => [...$("list").children];

/** Opens the next video in the list, or the previous for -1. */
export function step(by) {
  const shown = listed().filter((row) => !row.hidden || row === current);
  const row = shown[shown.indexOf(current) + by];
  if (row) openVideo(row.entry.id);
  else say(`This is the ${by > 0 ? "last" : "first"} video in the list.`);
}

export function openNextUnchecked() {
  const all = listed();
  const at = all.indexOf(current);
  const row = [...all.slice(at + 1), ...all.slice(0, Math.max(at, 0))]
    .find(({ hidden, entry }) => !hidden && !entry.error && entry.status !== "checked");
  if (row) openVideo(row.entry.id);
}

export function sort() {
  $("list").replaceChildren(...ranked.map((id) => rows.get(id)));
  $("list").scrollTop = 0;
  $("sort").disabled = true;
  filter();
}

/** Starts again from the video that most needs a look, unless the user moves on meanwhile. */
export async function startOver() {
  $("filter").value = $("status-filter").value = "";
  showView("videos");
  const [from, edits] = [openId, whenSaved()];
  await edits;
  await load();
  if (view !== "videos" || openId !== from || edits !== whenSaved()) return filter();
  sort();
  if (ranked.length) openVideo(ranked[0]);
}

async function load() {
  const entries = await getEntries("videos");
  if (!entries) return;
  ranked = entries.map((entry) => entry.id);
  const present = new Set(ranked);
  for (const [id, row] of rows) {
    if (present.has(id)) continue;
    nearby.unobserve(row);
    row.remove();
    rows.delete(id);
  }
  for (const entry of entries) {
    const isNew = !rows.has(entry.id);
    const row = rows.get(entry.id) ?? addRow(entry.id);
    if (JSON.stringify(entry) !== JSON.stringify(row.entry)) fill(row, entry);
    if (isNew) row.hidden = !passes(entry);
  }
  $("sort").disabled = listed().every((row, at) => row.entry.id === ranked[at]);
  drawCount();
  if (openId === null) begin();
  markCurrent();
}

// Until a video is open, the user has no place in the list to lose.
function begin() {
  if (!hasBegun && !$("sort").disabled) sort();
  const id = rows.has(remembered("video")) ? remembered("video") : ranked[0];
  // Keys that were meant for a video that has gone must not act on another.
  if (view === "videos" && id !== undefined && !hasBegun) openVideo(id);
  const none = `There are no videos in ${state.folder}. Put some there.`;
  setText("no-video", state.counts.videos ? "Choose a video." : none);
}

function addRow(id) {
  const properties = { className: "video", tabIndex: -1, title: id, onclick: () => openVideo(id) };
  const row = element("button", properties, element("span"), element("span"));
  rows.set(id, row);
  $("list").append(row);
  return row;
}

function fill(row, entry) {
  const named = (counts) =>
    Object.entries(counts).map(([name, n]) => n > 1 ? `${name} ×${n}` : name).join(", ");
  const [labels, proposals] = [named(entry.labels), named(entry.proposals)];
  const found = [labels, entry.status !== "checked" && proposals && `proposed: ${proposals}`];
  if (entry.is_awaited) found.push("proposals to come");
  if (entry.stamp !== row.entry?.stamp) nearby.observe(row);
  row.entry = entry;
  row.lastChild.replaceChildren(
    element("b", {}, middleElided(entry.id)),
    element("span", {}, found.filter(Boolean).join(" · ")),
    entry.error
      ? element("span", { className: "failed" }, "Cannot be read")
      : element("span", { className: entry.status }, STATUSES[entry.status]),
  );
}

function passes({ id, status, labels, proposals }) {
  const typed = $("filter").value.trim().toLowerCase();
  const names = [id, ...Object.keys(labels), ...Object.keys(proposals)];
  return ["", status].includes($("status-filter").value) &&
    names.some((name) => name.toLowerCase().includes(typed));
}

function filter() {
  for (const row of rows.values()) row.hidden = !passes(row.entry);
  drawCount();
}

function drawCount() {
  const shown = listed().filter((row) => !row.hidden).length;
  setText("listed", `${shown < rows.size ? `${shown} of ` : ""}${count(rows.size, "video")}`);
}

function markCurrent() {
  hasBegun ||= openId !== null;
  const row = rows.get(openId) ?? null;
  if (row === current) return;
  if (current) Object.assign(current, { ariaCurrent: null, tabIndex: -1 });
  if (row) Object.assign(row, { ariaCurrent: "true", tabIndex: 0 });
  row?.scrollIntoView({ block: "nearest" });
  current = row;
}

$("filter").oninput = $("status-filter").onchange = filter;
$("filter").onkeydown = ({ key }) => {
  const first = key === "Enter" && listed().find((row) => !row.hidden);
  if (!first) return;
  openVideo(first.entry.id);
  $("timeline").focus();
};
onChange(load);
onVideo(() => {
  markCurrent();
  if (openId === null) begin();
});
onView((name) => name === "videos" && openId === null && begin());
