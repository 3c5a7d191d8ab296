// Search by words, or by an example, across the folder.

import { inOrder, latestOnly } from "./api.js";
import { $, count, setText, times } from "./dom.js";
import { Gallery, placeOf } from "./gallery.js";
import { UNKNOWN } from "./marking.js";
import { onChange, onState, state } from "./state.js";
import { showView, view } from "./views.js";

const TOP = 200;
const PAGE = 24;
const getMatches = latestOnly();
let shown = null; // {query, gallery, matches, get}
let waiting = null; // A search that was asked for before any video had been read.
let partial = null; // One that was made before all had been.
let isTouched = false; // Whether the user has begun on its matches, which then must not move.
let isNew = true;

export function searchLike(id, item) {
  const { start, end, label } = item;
  const stretch = end === null ? { start: Math.max(start - 1, 0), end: start + 1 } : { start, end };
  $("query").value = "";
  showView("search");
  search({ id, ...stretch }, `Like ${id}, ${times(item)}`, label === UNKNOWN ? "" : label);
}

async function search(asked, title, name) {
  const query = { ...asked, top: TOP };
  isNew = isTouched = false;
  shown = waiting = partial = null;
  $("matches").replaceChildren();
  $("more").hidden = $("again").hidden = true;
  setText("search-note", "Searching…");
  const wasReading = state.work; // It may have ended by the time of the answer.
  let answer;
  try {
    answer = await getMatches("search", query);
  } catch ({ status, message }) {
    if (status === 503) waiting = [asked, title, name];
    return setText("search-note", waiting ? `${message} The search will then run.` : message);
  }
  if (!answer) return;
  const { matches, searched, total } = answer;
  if (searched < total && wasReading) partial = [asked, title, name];
  const reach = partial
    ? `Searched only ${searched} of ${total} videos, as the rest had not been read.`
    : `Searched ${count(searched, "video")}.`;
  $("again").hidden = !partial;
  const advice = matches.length
    ? "The best come first. Select those that are right, and accept them."
    : "Nothing matches. Try other words.";
  setText("search-note", `${reach} ${advice}`);
  if (!matches.length) return;
  const found = shown = { query, matches, get: inOrder() };
  shown.gallery = new Gallery({ title, name, refresh: () => refreshMarks(found) });
  $("matches").append(shown.gallery.root);
  showMore();
}

function showMore() {
  const { gallery, matches } = shown;
  const from = gallery.cards.length;
  gallery.add(matches.slice(from, from + PAGE));
  $("more").hidden = gallery.cards.length === matches.length;
  const isTyping = document.activeElement.matches("input") &&
    $("query").value.trim() !== shown.query.text;
  if (view === "search" && !isTyping) gallery.cards[from].focus({ preventScroll: !from });
}

async function refreshMarks(found = shown) {
  const answer = await found.get("search", found.query);
  if (!answer) return;
  const fresh = new Map(answer.matches.map((match) => [placeOf(match), match]));
  found.matches = found.matches.map((match) => fresh.get(placeOf(match)) ?? match);
  found.gallery.update(found.matches);
}

$("search-form").onsubmit = (event) => {
  event.preventDefault();
  const text = $("query").value.trim();
  if (text) search({ text }, `“${text}”`, text);
};
$("more").onclick = showMore;
$("again").onclick = () => search(...partial);
$("matches").onpointerdown = $("matches").onkeydown = () => isTouched = true;
onChange(refreshMarks, () => view === "search" && shown);
onState(({ can_search: canSearch, work }) => {
  if (waiting && canSearch) search(...waiting);
  else if (partial && !work && !isTouched) search(...partial);
  if (!isNew) return;
  const ready = "Matches from all the videos appear here as pictures.";
  const early = "The videos are being read. You can search as soon as the first is done.";
  setText("search-note", canSearch || !work ? ready : early);
});
