// What needs the user's decision: labels that another program removed, or whose video is gone.

import { get } from "./api.js";
import { $, count, element, times } from "./dom.js";
import { send } from "./edits.js";
import { startOver } from "./list.js";
import { nameOf } from "./marking.js";
import { complain } from "./notices.js";
import { onState, state } from "./state.js";

const closed = new Set(); // Their texts. One that says something new is shown again.
let drawn;

const button = (text, onclick, className = "") => element("button", { onclick, className }, text);

function describeLoss({ video, before, after, checked }) {
  if (!(before || after)) return `${video} is ${checked ? "no longer checked" : "checked again"}`;
  if (!after) return `${video}: ${nameOf(before)}, ${times(before)}, which you removed, is back`;
  const was = `${video}: ${nameOf(after)}, ${times(after)}`;
  return before ? `${was}, is now ${nameOf(before)}, ${times(before)}` : was;
}

function* alerts({ labels, labels_error: error, history, lost, orphans, again, ...rest }) {
  const restore = () => send("restore", {}, "restore");
  if (error) {
    const text = `${error} Edits are refused until that is put right.`;
    yield { text, actions: { "Go back to the last sound version": restore }, stays: true };
  } else if (lost.count) {
    const more = lost.count - lost.changes.length;
    yield {
      text: `Another program has removed or changed ${count(lost.count, "mark")} in ` +
        `${labels.split("/").at(-1)}.`,
      details: [
        ...lost.changes.map(describeLoss),
        `${more ? `And ${more} more. ` : ""}Every version of the file is in ${history}.`,
      ],
      actions: { Restore: restore, "That was meant": () => send("dismiss") },
      stays: true,
    };
  }
  if (orphans.length) {
    const changed = orphans.filter(({ namesake }) => namesake).map(({ path }) => path);
    const text = `The labels of ${count(orphans.length, "video")} have no video` +
      (changed.length ? `. Other footage now has the name ${changed.slice(0, 3).join(", ")}` : "") +
      ". They stay in the label file, but are neither trained on nor downloaded.";
    yield { text, actions: { "Attach them…": showOrphans } };
  }
  if (again.videos) {
    yield {
      text: `${count(again.videos, "video was", "videos were")} checked before you added ` +
        `${again.classes.join(", ")}, so teach no background until you look again.`,
      actions: {
        "Look again": startOver,
        "None has more to mark": () => send("confirm", {}, "mark them as checked again"),
      },
    };
  }
  const [first, ...others] = rest.left_out;
  if (first) yield { text: first, details: others };
  if (rest.model_error) yield { text: rest.model_error };
}

function banner({ text, details = [], actions = {}, stays }) {
  const list = element("ul", {}, ...details.map((line) => element("li", {}, line)));
  const close = () => {
    closed.add(text);
    draw();
  };
  return element(
    "div",
    { className: "banner row", role: "alert" },
    details.length
      ? element("details", { className: "grow" }, element("summary", {}, text), list)
      : element("span", { className: "grow" }, text),
    ...Object.entries(actions).map(([name, run]) => button(name, run)),
    stays ? "" : Object.assign(button("✕", close, "quiet"), { ariaLabel: "Close" }),
  );
}

function draw() {
  const every = [...alerts(state)];
  const open = every.filter(({ text }) => !closed.has(text));
  $("reopen").hidden = open.length === every.length;
  $("reopen").textContent = count(every.length - open.length, "notice");
  if (drawn !== (drawn = JSON.stringify(open))) $("alerts").replaceChildren(...open.map(banner));
}

function attach(pairs) {
  $("orphans").close();
  send("attach", pairs, "attach the labels");
}

async function showOrphans() {
  const { orphans } = state;
  const videos = await get("videos").catch(({ message }) => complain(message));
  if (!videos) return;
  $("video-ids").replaceChildren(...videos.map(({ id }) => element("option", { value: id })));
  $("orphan-list").replaceChildren(...orphans.map(({ key, path, marks, namesake }) => {
    const input = element("input", {
      value: namesake ?? "",
      required: true,
      ariaLabel: `The video of ${path}`,
    });
    input.setAttribute("list", "video-ids");
    const onsubmit = (event) => {
      event.preventDefault();
      attach({ [key]: input.value });
    };
    const name = element("span", { className: "grow" }, `${path}: ${count(marks, "mark")}`);
    return element(
      "form",
      { className: "row", onsubmit },
      name,
      input,
      element("button", {}, "Attach"),
    );
  }));
  const named = orphans.filter(({ namesake }) => namesake).map((one) => [one.key, one.namesake]);
  $("attach-all").hidden = named.length < 2;
  $("attach-all").onclick = () => attach(Object.fromEntries(named));
  $("orphans").showModal();
}

$("reopen").onclick = () => {
  closed.clear();
  draw();
};
onState(draw);
