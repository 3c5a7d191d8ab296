// Unknown segments that look alike, each group to be named in one step.

import { get } from "./api.js";
import { UNKNOWN } from "./classes.js";
import { $, count, setText } from "./dom.js";
import { Gallery, placeOf } from "./gallery.js";
import { onChange, onState, state } from "./state.js";
import { view } from "./views.js";

let galleries = null;
let drawn; // The members that they were made for.

function makeGallery({ guesses, members, is_alike: isAlike }) {
  const perhaps = guesses.length ? `, perhaps ${guesses.join(" or ")}` : "";
  const title = isAlike ? `Alike${perhaps}` : "Like no others";
  const gallery = new Gallery({ title, rejectsAs: UNKNOWN });
  gallery.add(members, isAlike);
  return gallery;
}

// While the user is at work on any group, none moves. New segments come in groups below.
async function load() {
  const groups = state.model ? await get("groups") : [];
  const members = groups.flatMap((group) => group.members);
  if (drawn === (drawn = JSON.stringify(members.map(placeOf)))) return drawNote();
  const hadFocus = $("groups").contains(document.activeElement);
  const isInUse = galleries?.some((one) => one.isTouched) || hadFocus;
  const open = new Set(members.map(placeOf));
  for (const gallery of galleries ?? []) {
    // One that the model no longer proposes stays until the user has decided on it.
    gallery.keep((card) => isInUse && (open.has(placeOf(card.match)) || !card.isSaved));
  }
  galleries = galleries?.filter((gallery) => gallery.cards.length) ?? [];
  const shown = new Set(galleries.flatMap(({ cards }) => cards.map((card) => placeOf(card.match))));
  const added = groups
    .map((group) => ({
      ...group,
      members: group.members.filter((one) => !shown.has(placeOf(one))),
    }))
    .filter((group) => group.members.length).map(makeGallery);
  galleries.push(...added);
  $("groups").append(...added.map((gallery) => gallery.root));
  if (hadFocus && !$("groups").contains(document.activeElement)) $("unknown-view").focus();
  drawNote();
}

function advice() {
  if (!state.model) {
    return "A model finds these: actions that fit none of its classes. Train one first.";
  }
  const { awaited } = state.counts;
  const more = awaited ? ` ${count(awaited, "video is", "videos are")} still to come.` : "";
  if (galleries?.length) return `Select those that show one action, then name it.${more}`;
  if (state.work || awaited || !galleries) return `Looking for unknown actions…${more}`;
  return "The model finds no unknown action that you have not settled. Use Search to add a class.";
}

const drawNote = () => setText("groups-note", advice());

onChange(load, () => view === "unknown");
onState(drawNote);
