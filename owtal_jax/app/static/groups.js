// Unknown segments that look alike, each group to be named in one step.

import { get } from "./api.js";
import { $, count, setText } from "./dom.js";
import { Gallery, placeOf } from "./gallery.js";
import { UNKNOWN } from "./marking.js";
import { onChange, onState, state } from "./state.js";
import { view } from "./views.js";

let galleries = null; // By their members, so that a group that is unchanged keeps its selection.

function makeGallery({ guesses, members }) {
  const perhaps = guesses.length ? `, perhaps ${guesses.join(" or ")}` : "";
  const title = count(members.length, "segment") + perhaps;
  const gallery = new Gallery({ title, rejectsAs: UNKNOWN });
  gallery.add(members, true);
  return gallery;
}

async function load() {
  const groups = state.model ? await get("groups") : [];
  const focus = $("groups").contains(document.activeElement) ? document.activeElement : null;
  galleries = new Map(groups.map((group) => {
    const key = group.members.map(placeOf).join();
    return [key, galleries?.get(key) ?? makeGallery(group)];
  }));
  const roots = [...galleries.values()].map((gallery) => gallery.root);
  const old = [...$("groups").children];
  if (roots.length !== old.length || roots.some((root, at) => root !== old[at])) {
    $("groups").replaceChildren(...roots);
    if (focus) (focus.isConnected ? focus : $("groups").querySelector(".card"))?.focus();
  }
  drawNote();
}

function advice() {
  if (!state.model) {
    return "A model finds these: actions that fit none of its classes. Train one first.";
  }
  if (galleries?.size) return "Unselect any that do not belong, then name the group.";
  if (state.work || !galleries) return "Looking for unknown actions…";
  return "The model finds no unknown action that you have not settled. Use Search to add a class.";
}

const drawNote = () => setText("groups-note", advice());

onChange(load, () => view === "unknown");
onState(drawNote);
