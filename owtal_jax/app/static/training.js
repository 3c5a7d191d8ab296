// Starts and cancels training, and shows its progress and the model in use.

import { post } from "./api.js";
import { $, count, element, setNote, setProgress, setText } from "./dom.js";
import { whenSaved } from "./edits.js";
import { bind } from "./keys.js";
import { startOver } from "./list.js";
import { complain, say } from "./notices.js";
import { onState, poll } from "./state.js";

let wasRunning = false;
let shownModel;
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
  const { path, classes, score, report, notes } = model;
  setText("score", score ? `${score.mAP.toFixed(1)} mAP` : "");
  setText(
    "score-note",
    score
      ? `on ${count(score.videos, "held-out video")}${notes.length ? ". Do not rely on it:" : ""}`
      : "It has no score on held-out videos. For one, check more videos and train again.",
  );
  setText("model-about", `${path} knows ${classes.join(", ")}.`);
  $("model-notes").replaceChildren(...notes.map((note) => element("li", {}, note)));
  $("model-notes").hidden = !notes.length;
  $("report").hidden = !report;
  if (report) $("report").href = report;
}

bind("Train", ["train"], [
  ["Start training", { key: "T", button: "train", run: () => send("train") }],
  ["Cancel it", { key: "Shift+T", button: "cancel", run: () => send("cancel") }],
]);
$("see-proposals").onclick = startOver;
onState(drawTraining);
onState(drawModel);
