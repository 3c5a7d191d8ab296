// Search by words, or by an example, across the folder.

import { inOrder, latestOnly } from "./api.js";
import { UNKNOWN } from "./classes.js";
import { $, count, setText, times } from "./dom.js";
import { Gallery, placeOf } from "./gallery.js";
import { onChange, onState, state } from "./state.js";
import { remember, remembered, showView, view } from "./views.js";

const TOP = 200;
const PAGE = 24;
const getMatches = latestOnly();
let shown = null; // {query, gallery, matches, get}
let waiting = null; // A search that was asked for before any video had been read.
let partial = null; // One that was made before all had been.
let isNew = true;

export function searchLike(id, item) {
  const { start, end, label } = item;
  const stretch = end === null ? { start: Math.max(start - 1, 0), end: start + 1 } : { start, end };
  $("query").value = "";
  showView("search");
  search({ id, ...stretch }, `Like ${id}, ${times(item)}`, label === UNKNOWN ? "" : label);
}

function searchAgain(asked, title, name) {
  $("query").value = asked.text ?? "";
  search(asked, title, name);
}

async function search(asked, title, name) {
  const query = { ...asked, top: TOP };
  // The same search again is for the same class.
  if (shown && JSON.stringify(shown.query) === JSON.stringify(query)) name = shown.gallery.name;
  remember("search", JSON.stringify([asked, title, name]));
  isNew = false;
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
    return setText(
      "search-note",
      waiting ? `${message} The search will run as soon as it can.` : message,
    );
  }
  if (!answer) return;
  const { matches, searched, total } = answer;
  if (searched < total && wasReading) partial = [asked, title, name];
  const reach = partial
    ? `Searched only ${searched} of ${total} videos, as the rest had not been read.`
    : `Searched ${count(searched, "video")}.`;
  $("again").hidden = !partial;
  const isGood = matches.some((match) => match.is_good);
  const advice = isGood
    ? "The best come first. Select those that are right, and accept them."
    : "Nothing matches well. Try other words.";
  setText("search-note", `${reach} ${advice}`);
  if (!matches.length) return;
  const found = shown = { query, matches, get: inOrder() };
  shown.gallery = new Gallery({ title, name, refresh: () => refreshMarks(found) });
  shown.gallery.root.onchange = () =>
    remember("search", JSON.stringify([asked, title, found.gallery.name]));
  if (isGood) return showMore();
  setText("more", "Show the nearest anyway");
  $("more").hidden = false;
}

function showMore() {
  const { gallery, matches } = shown;
  const from = gallery.cards.length;
  if (!from) $("matches").append(gallery.root);
  setText("more", "Show more");
  gallery.add(matches.slice(from, from + PAGE));
  $("more").hidden = gallery.cards.length === matches.length;
  const isTyping = document.activeElement.matches("input") &&
    $("query").value.trim() !== shown.query.text;
  const first = gallery.cards.slice(from).find((card) => !card.hidden);
  if (view === "search" && !isTyping) first?.focus({ preventScroll: !from });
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
onChange(refreshMarks, () => view === "search" && shown);
onState(({ can_search: canSearch, work }) => {
  if (waiting && canSearch) search(...waiting);
  else if (partial && !work && !shown?.gallery.isTouched) search(...partial);
  if (!isNew) return;
  if (remembered("search")) return searchAgain(...JSON.parse(remembered("search")));
  const ready = "Matches from all the videos appear here as pictures.";
  const early = "The videos are being read. You can search as soon as the first is done.";
  setText("search-note", canSearch || !work ? ready : early);
});
