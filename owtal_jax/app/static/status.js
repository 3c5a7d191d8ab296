// The page's edges: the folder, the counts, background work, and the next step for a new user.

import { $, count, setProgress, setText } from "./dom.js";
import { startOver } from "./list.js";
import { onState, state } from "./state.js";
import { onView, showView, view } from "./views.js";

function drawEdges({ folder, counts, work, training }) {
  const name = folder.split("/").findLast(Boolean) ?? folder;
  document.title = `${name} · Review`;
  setText("folder", name);
  $("folder").title = folder;
  const checked = `${counts.checked} of ${count(counts.videos, "video")} checked`;
  setText("counts", `${checked} · ${count(counts.marks, "label")}`);
  const isTraining = training.state === "running";
  $("work").hidden = !work && !isTraining;
  if (isTraining) {
    setText("work-text", training.message);
    setProgress("work-progress", training.share);
  } else if (work) {
    setText(
      "work-text",
      work.total ? `${work.message}: ${work.done} of ${work.total}` : work.message,
    );
    setProgress("work-progress", work.total ? work.done / work.total : null);
  }
}

function nextStep({ counts, training }) {
  if (!counts.marks) {
    const text = "Step 1 of 3: find each action by words, or mark it in a video.";
    return { text, where: "search", button: "Search by words" };
  }
  if (training.blocked || !counts.checked) {
    const text = "Step 2 of 3: mark all that happens in some videos, and mark them as checked.";
    return { text, where: "videos", button: "Check videos", go: startOver };
  }
  const text = training.state === "running"
    ? "Step 3 of 3: a model is being trained."
    : "Step 3 of 3: train a model, which will propose segments in the other videos.";
  return { text, where: "train", button: "Go to training" };
}

function drawGuide() {
  $("guide").hidden = !state || Boolean(state.model) || !state.counts.videos;
  if ($("guide").hidden) return;
  const { text, where, button, go } = nextStep(state);
  setText("guide-text", text);
  setText("guide-go", button);
  $("guide-go").hidden = view === where;
  $("guide-go").onclick = go ?? (() => showView(where));
}

onState(drawEdges);
onState(drawGuide);
onView(drawGuide);
