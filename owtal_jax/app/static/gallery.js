// Stretches of video as pictures, of which several can be selected and accepted as a class.

import { $, count, element, picture, times } from "./dom.js";
import { planEdit } from "./edits.js";
import { bind } from "./keys.js";
import { markOf } from "./marking.js";
import { tidy } from "./naming.js";
import { complain, say } from "./notices.js";
import { goTo } from "./playback.js";
import { GALLERY_VIEWS, preview } from "./preview.js";
import { openId, openVideo, select, video } from "./video.js";
import { view } from "./views.js";

export const placeOf = ({ video, start, end }) => JSON.stringify([video, start, end]);

// The middle, above the two ends, which show whether the bounds are right.
function frames({ video, start, end }) {
  const at = (share) => picture(video, (start + share * (end - start)).toFixed(2));
  return element("span", { className: "frames" }, at(0.5), at(0.1), at(0.9));
}

export class Gallery {
  cards = [];
  #anchor = null; // Where a Shift-click's run begins.
  #grid = element("div", { className: "pictures", role: "listbox", ariaMultiSelectable: true });
  #name = element("input", { ariaLabel: "Class name", placeholder: "Class name" });
  #all = element("button", { type: "button", onclick: () => this.toggleAll() });
  #accept = element("button", { className: "main" });
  #reject = element("button", { type: "button", onclick: () => this.save(true) }, "Reject");
  #rejectsAs;
  #refresh;

  /**
   * A rejection is of the class in the name field, unless `rejectsAs` gives another. `refresh`
   * brings the matches' marks up to date, which decide what an edit changes.
   */
  constructor({ title, name = "", rejectsAs, refresh }) {
    const onsubmit = (event) => {
      event.preventDefault();
      this.save(false);
    };
    const heading = element("h3", {}, this.#grid.ariaLabel = title);
    const controls = [heading, this.#all, this.#reject, this.#name, this.#accept];
    const form = element("form", { className: "row", onsubmit }, ...controls);
    this.root = element("div", { className: "gallery", gallery: this }, form, this.#grid);
    this.#name.value = name;
    this.#rejectsAs = rejectsAs;
    this.#refresh = refresh;
  }

  /** A match is {video, start, end}, perhaps with `marks` and `is_good`. */
  add(matches, isSelected = false) {
    const cards = matches.map((match) => this.#card(match, isSelected));
    this.cards.push(...cards);
    this.#grid.append(...cards);
    this.#draw();
  }

  /** Takes the same matches in the same order, with the marks that they overlap by now. */
  update(matches) {
    this.cards.forEach((card, at) => card.match = matches[at]);
    this.#draw();
  }

  toggle(card, isRun = false) {
    const ends = [card, isRun ? this.#anchor ?? card : card].map((c) => this.cards.indexOf(c));
    const isSelected = isRun || !card.isSelected;
    for (const each of this.cards.slice(Math.min(...ends), Math.max(...ends) + 1)) {
      each.isSelected = isSelected;
    }
    this.#anchor = card;
    this.#draw();
  }

  toggleAll() {
    const isSelected = !this.#selected().length;
    for (const card of this.cards) card.isSelected = isSelected;
    this.#draw();
  }

  editName() {
    this.#name.select();
  }

  async save(rejected) {
    const cards = this.#selected();
    const label = (rejected && this.#rejectsAs) || tidy(this.#name.value);
    if (!cards.length) return say("Select some pictures first.");
    if (!label) {
      complain("Type the name of a class, and press Enter.");
      return this.editName();
    }
    if (this.root.contains(document.activeElement) && !focused()) {
      cards[0].focus({ preventScroll: true });
    }
    for (const card of cards) card.isSelected = false;
    this.#draw();
    const isSaved = await planEdit(async () => {
      await this.#refresh?.();
      return editFor(cards, label, rejected);
    });
    if (isSaved) return;
    for (const card of cards) card.isSelected = true;
    this.#draw();
  }

  #selected = () => this.cards.filter((card) => card.isSelected);

  #card(match, isSelected) {
    const button = (text, run) => {
      const onclick = (event) => {
        event.stopPropagation();
        card.focus();
        run(card.match);
      };
      return element("button", { className: "quiet", tabIndex: -1, onclick }, text);
    };
    const card = element(
      "div",
      { className: "card", role: "option" },
      frames(match),
      element("b", { title: match.video }, match.video),
      element("span", { className: "soft" }, times(match)),
      element("div", {}, button("▶ Play", preview), button("Open", open)),
      element("span", { className: "badge" }),
    );
    card.onclick = (event) => this.toggle(card, event.shiftKey);
    return Object.assign(card, { match, isSelected });
  }

  #draw() {
    for (const card of this.cards) {
      const { marks = [], is_good: isGood = true } = card.match;
      const names = new Set(marks.map((mark) => `${mark.rejected ? "not" : "✓"} ${mark.label}`));
      card.ariaSelected = card.isSelected;
      card.tabIndex = card === this.cards[0] ? 0 : -1;
      card.lastChild.textContent = [...names].join(", ") || (isGood ? "" : "weak match");
      card.lastChild.classList.toggle("accepted", marks.some((mark) => !mark.rejected));
    }
    const { length } = this.#selected();
    this.#all.textContent = length ? "Select none" : "Select all";
    this.#accept.textContent = `Accept ${length || "selected"} as this class`;
    this.#accept.disabled = this.#reject.disabled = !length;
  }
}

function editFor(cards, label, rejected) {
  const changes = cards.flatMap(({ match }) => changesFor(match, label, rejected));
  if (!changes.length) return say(`These are marked as ${label} already. Open one to change it.`);
  const skipped = cards.length - changes.length;
  const what = `${rejected ? "reject" : "accept"} ${count(changes.length, "segment")} as ${label}` +
    (skipped ? ` (${skipped} more overlapped such a mark already)` : "");
  return { changes, what };
}

// One action is not labelled twice, and a change of mind replaces the earlier mark.
function changesFor(match, label, rejected) {
  const after = markOf({ ...match, label, rejected });
  const same = (match.marks ?? []).filter((mark) => mark.label === label);
  const before = same.find((mark) => mark.start === after.start && mark.end === after.end);
  if (before?.rejected === rejected) return [];
  if (before) return [{ video: match.video, before, after: { ...before, rejected } }];
  const isLabelled = same.some((mark) => !mark.rejected && mark.end !== null);
  return isLabelled && !rejected ? [] : [{ video: match.video, after }];
}

async function open(match) {
  await openVideo(match.video);
  if (openId !== match.video || !video) return;
  const overlaps = ({ start, end }) => end !== null && start < match.end && match.start < end;
  select(video.items.find(overlaps));
  goTo(match);
  $("timeline").focus();
}

const focused = () => document.activeElement.closest(".card");
const cardsInView = () => [...$(`${view}-view`).querySelectorAll(".card")];

// Groups end in short rows, so up and down go by where the pictures are.
function move(across, down) {
  const [cards, from] = [cardsInView(), focused()];
  if (!from) return cards[0]?.focus();
  if (across) return cards[cards.indexOf(from) + across]?.focus();
  const here = from.getBoundingClientRect();
  const distance = (card) => {
    const { top, left } = card.getBoundingClientRect();
    const ahead = down * (top - here.top);
    return ahead > 1 ? 100 * ahead + Math.abs(left - here.left) : Infinity;
  };
  const distances = cards.map(distance);
  const least = Math.min(...distances);
  if (least < Infinity) cards[distances.indexOf(least)].focus();
}

const arrow = (key, across, down) => ({ key, repeats: true, run: () => move(across, down) });
const onCard = (run) => () => focused() ? run(focused()) : move();
const galleryOf = (inside) => inside?.closest(".gallery")?.gallery;
const onGallery = (run) => () => {
  const gallery = galleryOf(document.activeElement) ?? galleryOf(cardsInView()[0]);
  if (gallery) run(gallery);
};

bind("Matches and groups", GALLERY_VIEWS, [
  [
    "Move among the pictures",
    arrow("ArrowLeft", -1, 0),
    arrow("ArrowRight", 1, 0),
    arrow("ArrowUp", 0, -1),
    arrow("ArrowDown", 0, 1),
  ],
  ["Select", { key: "Space", run: onCard((card) => galleryOf(card).toggle(card)) }],
  ["Select all or none", { key: "Ctrl+A", run: onGallery((gallery) => gallery.toggleAll()) }],
  ["Play it", { key: "P", run: onCard((card) => preview(card.match)) }],
  ["Open its video", { key: "O", run: onCard((card) => open(card.match)) }],
  ["Type the class's name", { key: "R", run: onGallery((gallery) => gallery.editName()) }],
  ["Accept the selected", { key: "A", run: onGallery((gallery) => gallery.save(false)) }],
  ["Reject the selected", { key: "X", run: onGallery((gallery) => gallery.save(true)) }],
]);
