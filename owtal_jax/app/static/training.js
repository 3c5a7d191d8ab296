// Starts and cancels training, and shows its progress and the model in use.

import { post } from "./api.js";
import { classes, colourOf, keyFor } from "./classes.js";
import { $, count, element, setNote, setProgress, setText } from "./dom.js";
import { send as save, whenSaved } from "./edits.js";
import { bind } from "./keys.js";
import { startOver } from "./list.js";
import { askName } from "./naming.js";
import { complain, say } from "./notices.js";
import { onState, poll } from "./state.js";

let wasRunning = false;
let shownModel;
let shownClasses;
let sent; // A cancellation must not overtake the start.

function send(name) {
  sent = Promise.all([sent, whenSaved()])
    .then(() => post(name))
    .catch((error) => complain(error.message));
  sent.then(poll);
}

function drawTraining({ counts, training: { state, message, share, blocked } }) {
  const isRunning = state === "running";
  const labels = `${count(counts.marks, "label")} so far`;
  setText(
    "train-counts",
    `${labels}, and ${counts.checked} of ${count(counts.videos, "video")} checked.`,
  );
  setNote("train-blocked", isRunning ? "" : blocked);
  $("train").disabled = isRunning || Boolean(blocked);
  $("cancel").hidden = $("train-progress").hidden = !isRunning;
  setProgress("train-progress", share);
  const texts = {
    running: `${message}… You can go on working meanwhile.`,
    failed: `Training failed. ${message}`,
    done: `Training has finished. ${message}`,
  };
  setNote("train-message", texts[state] ?? message);
  $("train-message").className = state === "failed" ? "banner" : "";
  if (wasRunning && state === "failed") complain(texts.failed);
  if (wasRunning && state === "done") say("Training has finished. Its score is under Train.");
  wasRunning = isRunning;
}

function drawModel({ model }) {
  if (JSON.stringify(model) === shownModel) return;
  shownModel = JSON.stringify(model);
  $("model").hidden = !model;
  if (!model) return;
  const { path, score, notes, has_report: hasReport, is_cross_validated: isPooled } = model;
  setText("score", score ? `${score.mAP.toFixed(1)} mAP` : "");
  setText(
    "score-note",
    score
      ? `on ${count(score.videos, isPooled ? "video" : "held-out video")}` +
        (isPooled ? ", each scored by a model that was trained without it" : "") +
        (notes.length ? ". Do not rely on it:" : "")
      : "It has no score yet. That takes two or more checked videos.",
  );
  setText("model-about", `It is in ${path}.`);
  $("model-notes").replaceChildren(...notes.map((note) => element("li", {}, note)));
  $("model-notes").hidden = !notes.length;
  $("report").hidden = !hasReport;
}

function resultCells(model, label, renamed) {
  const own = Object.keys(model?.classes ?? {}).filter((name) => (renamed[name] ?? name) === label);
  const result = own.length === 1 && model.classes[own[0]];
  if (result) {
    const { annotated, correct, listed, AP } = result;
    const cells = [`${correct} of ${annotated}`, `${correct} of ${listed}`, AP.toFixed(1)];
    return cells.map((text) => element("td", {}, text));
  }
  const why = !model
    ? ""
    : own.length === 1
    ? "No score: no scored video has it. Check some that do."
    : "The model does not know it yet. Train again.";
  return [element("td", { colSpan: 3, className: "soft" }, why)];
}

async function renameClass(old) {
  const title = `Rename ${old}, or merge it with another class`;
  const name = await askName(title, { suggestion: old, isFree: true });
  if (name && name !== old) save("class", { old, name }, `rename the class ${old} to ${name}`);
}

function drawClasses({ model, counts, renamed }) {
  if (shownClasses === (shownClasses = JSON.stringify([classes(), counts.classes, model]))) return;
  $("classes").hidden = !classes().length;
  const button = (text, onclick) => element("button", { className: "quiet", onclick }, text);
  $("class-rows").replaceChildren(
    ...classes().map((label) => {
      const marks = Object.hasOwn(counts.classes, label) ? counts.classes[label] : 0;
      const key = element(
        "kbd",
        { className: "hued", style: colourOf(label) },
        keyFor(label) ?? "",
      );
      const remove = () => save("class", { old: label, name: "" }, `remove the class ${label}`);
      const isUnused = !marks && !Object.hasOwn(model?.classes ?? {}, label);
      return element(
        "tr",
        {},
        element("td", {}, key, " ", label),
        element("td", {}, marks),
        ...resultCells(model, label, renamed),
        element(
          "td",
          {},
          isUnused ? button("Remove", remove) : "",
          button("Rename or merge", () => renameClass(label)),
        ),
      );
    }),
  );
}

bind("Train", ["train"], [
  ["Start training", { key: "T", button: "train", run: () => send("train") }],
  ["Cancel it", { key: "Shift+T", button: "cancel", run: () => send("cancel") }],
]);
$("see-proposals").onclick = startOver;
onState(drawTraining);
onState(drawModel);
onState(drawClasses);
