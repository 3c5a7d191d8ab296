// Stretches of video as pictures, of which several can be selected and accepted as a class.

import { classes, completed, spelt, tidy, UNKNOWN } from "./classes.js";
import { $, count, element, middleElided, picture, times } from "./dom.js";
import { planEdit } from "./edits.js";
import { bind } from "./keys.js";
import { markOf, nameOf } from "./marking.js";
import { askName } from "./naming.js";
import { complain, say } from "./notices.js";
import { goTo } from "./playback.js";
import { GALLERY_VIEWS, preview } from "./preview.js";
import { onState } from "./state.js";
import { openId, openVideo, select, video } from "./video.js";
import { view } from "./views.js";

export const placeOf = ({ stamp, start, end }) => JSON.stringify([stamp, start, end]);

// The middle, above the two ends, which show whether the bounds are right.
function frames({ video, stamp, start, end }) {
  const at = (share) => picture(video, stamp, (start + share * (end - start)).toFixed(2));
  return element("span", { className: "frames" }, at(0.5), at(0.1), at(0.9));
}

export class Gallery {
  cards = [];
  /** Whether the user has begun on it, after which it must not move. */
  isTouched = false;
  #anchor = null; // Where a Shift-click's run begins.
  #grid = element("div", { className: "pictures", role: "listbox", ariaMultiSelectable: true });
  #name = element("input", {
    ariaLabel: "Class name",
    placeholder: "Class name",
    oninput: () => this.#draw(),
  });
  #all = element("button", { type: "button", onclick: () => this.toggleAll() });
  #accept = element("button", { className: "main" });
  #reject = element("button", { type: "button", onclick: () => this.save(true) }, "Reject");
  #none = element(
    "button",
    { type: "button", onclick: () => this.save(true, UNKNOWN) },
    "No action",
  );
  #fold = element("button", { className: "quiet soft", onclick: () => this.#unfold() });
  #showsRejected = false;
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
    const controls = [
      heading,
      this.#all,
      ...(rejectsAs ? [] : [this.#reject]),
      this.#none,
      this.#name,
      this.#accept,
    ];
    const form = element("form", { className: "row", onsubmit }, ...controls);
    this.root = element(
      "div",
      { className: "gallery", gallery: this },
      form,
      this.#grid,
      this.#fold,
    );
    for (const type of ["pointerdown", "keydown"]) {
      this.root.addEventListener(type, () => this.isTouched = true);
    }
    this.#name.setAttribute("list", "class-names");
    this.#name.value = name;
    this.#rejectsAs = rejectsAs;
    this.#refresh = refresh;
  }

  /** A match is {video, stamp, start, end, marks}, perhaps with `is_good`. */
  add(matches, isSelected = false) {
    const cards = matches.map((match) => this.#card(match, isSelected));
    this.cards.push(...cards);
    this.#grid.append(...cards);
    this.#draw();
  }

  get name() {
    return tidy(this.#name.value);
  }

  /** Drops the other cards, and leaves the page if none is left. */
  keep(isWanted) {
    for (const card of this.cards) if (!isWanted(card)) card.remove();
    this.cards = this.cards.filter((card) => card.parentNode);
    if (!this.cards.length) this.root.remove();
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
      each.isSelected = isSelected && !each.hidden;
    }
    this.#anchor = card;
    this.#draw();
  }

  toggleAll() {
    const isSelected = !this.#selected().length;
    // A decision on several at once overrules none that was made on one.
    for (const card of this.cards) card.isSelected = isSelected && !decisions(card.match).length;
    this.#draw();
  }

  editName() {
    this.#name.select();
  }

  async save(rejected, as = rejected && this.#rejectsAs) {
    const cards = this.#selected();
    let label = as || (spelt(this.name) ?? this.name);
    if (!cards.length) return say("Select some pictures first.");
    if (!label) {
      complain("Type the name of a class, and press Enter.");
      return this.editName();
    }
    if (!as && completed(label)) {
      label = await askName("Which class?", { suggestion: label });
      if (!label) return;
    }
    if (!as) this.#name.value = label;
    if (this.root.contains(document.activeElement) && !focused()) {
      cards[0].focus({ preventScroll: true });
    }
    for (const card of cards) Object.assign(card, { isSelected: false, isSaved: true });
    this.#draw();
    const isSaved = await planEdit(async () => {
      await this.#refresh?.();
      return editFor(cards, label, rejected);
    });
    if (isSaved) return;
    for (const card of cards) Object.assign(card, { isSelected: true, isSaved: false });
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
      element("b", {}, middleElided(match.video)),
      element("span", { className: "soft" }, times(match)),
      element("div", {}, button("▶ Play", preview), button("Open", open)),
      element("span", { className: "badge" }),
    );
    card.onclick = (event) => this.toggle(card, event.shiftKey);
    return Object.assign(card, { match, isSelected });
  }

  #unfold() {
    this.#showsRejected = !this.#showsRejected;
    this.#draw();
  }

  // What is rejected just now stays in its place, so that the others do not move under the pointer.
  #isRejected(card) {
    const labels = [UNKNOWN, spelt(this.name) ?? this.name];
    return !card.isSaved && rejections(card.match).some(({ label }) => labels.includes(label));
  }

  #draw() {
    for (const card of this.cards) {
      const { marks, is_good: isGood = true } = card.match;
      const names = new Set(marks.map((mark) => `${mark.rejected ? "" : "✓ "}${nameOf(mark)}`));
      card.hidden = !this.#showsRejected && this.#isRejected(card);
      card.ariaSelected = card.isSelected &&= !card.hidden;
      card.lastChild.textContent = [...names].join(", ") || (isGood ? "" : "weak match");
      card.lastChild.classList.toggle("accepted", marks.some((mark) => !mark.rejected));
      card.classList.toggle("rejected", rejections(card.match).length > 0);
    }
    const first = this.cards.find((card) => !card.hidden);
    for (const card of this.cards) card.tabIndex = card === first ? 0 : -1;
    const rejected = this.cards.filter((card) => this.#isRejected(card)).length;
    this.#fold.hidden = !rejected;
    this.#fold.textContent = `${
      this.#showsRejected ? "Hide" : "Show"
    } ${rejected} that you rejected`;
    const { length } = this.#selected();
    this.#all.textContent = length ? "Select none" : "Select all";
    this.#accept.textContent = `Accept ${length || "selected"} as this class`;
    this.#accept.disabled = this.#reject.disabled = this.#none.disabled = !length;
  }
}

/** The points in a match, and the marks that cover half of it or of themselves. */
function decisions({ marks, start, end }) {
  return marks.filter((mark) => {
    const shared = Math.min(end, mark.end) - Math.max(start, mark.start);
    return mark.end === null || shared >= Math.min(end - start, mark.end - mark.start) / 2;
  });
}

const rejections = (match) => decisions(match).filter((mark) => mark.rejected);

// One action is not labelled twice. The server takes back whatever a decision contradicts.
function editFor(cards, label, rejected) {
  const isMarked = ({ marks }) =>
    !rejected && marks.some((mark) => mark.label === label && !mark.rejected && mark.end !== null);
  const changes = cards.map((card) => card.match).filter((match) => !isMarked(match)).map((
    match,
  ) => (
    { video: match.video, stamp: match.stamp, after: markOf({ ...match, label, rejected }) }
  ));
  if (!changes.length) return say(`These are marked as ${label} already. Open one to change it.`);
  const skipped = cards.length - changes.length;
  const what = `mark ${count(changes.length, "segment")} as ${nameOf({ label, rejected })}` +
    (skipped ? ` (${skipped} more overlapped such a mark already)` : "");
  return { changes, what };
}

async function open(match) {
  await openVideo(match.video);
  if (openId !== match.video || !video) return;
  const overlaps = ({ start, end }) => end !== null && start < match.end && match.start < end;
  select(video.items.find((item) => !item.rejected && overlaps(item)));
  goTo(match);
  $("timeline").focus();
}

const focused = () => document.activeElement.closest(".card");
const cardsInView = () => [...$(`${view}-view`).querySelectorAll(".card:not([hidden])")];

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
  ["They show no action", { key: "Shift+X", run: onGallery((one) => one.save(true, UNKNOWN)) }],
]);

onState(() => {
  const offered = [...$("class-names").options].map((option) => option.value);
  if (offered.join("\n") === classes().join("\n")) return;
  $("class-names").replaceChildren(...classes().map((value) => element("option", { value })));
});
