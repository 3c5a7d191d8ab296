// Draws the open video's title, its list of segments and the selected one.

import { colourOf } from "./classes.js";
import { $, clamp, count, element, middleElided, setNote, setText, times } from "./dom.js";
import { styleOf } from "./lanes.js";
import { accept, acceptable, markOf, nameOf, reject, retime } from "./marking.js";
import { goTo, timeline } from "./playback.js";
import { onRecording, running } from "./recording.js";
import { onState, state } from "./state.js";
import { onVideo, openId, select, selected, shownItems, video } from "./video.js";
import { view } from "./views.js";

let rows = new Map(); // By the item's key. A long video has thousands, so they are kept.
let chosenKey;
let colours;

function makeRow(item) {
  const quick = (text, ariaLabel, run) => {
    const onclick = (event) => {
      event.stopPropagation();
      run(row.item);
    };
    const properties = { className: "quiet", tabIndex: -1, ariaLabel, title: ariaLabel, onclick };
    return element("button", properties, text);
  };
  const onclick = () => {
    select(row.item);
    goTo(row.item);
  };
  const name = nameOf(item) + (item.guesses?.length ? `: ${item.guesses.join(", ")}?` : "");
  // The user's own cells tell apart two rows that have the same times.
  const facts = [times(item, video.duration), ...Object.values(item.extra ?? {})];
  if (item.kind === "proposal") facts.push(item.doubtful ? "doubtful" : item.score.toFixed(2));
  const row = element(
    "div",
    {
      className: `item ${item.kind}`,
      role: "option",
      title: [name, ...facts].join(" · "),
      onclick,
    },
    element("i", { className: styleOf(item), style: colourOf(item.label) }),
    element("b", {}, name),
    element("span", {}, facts.join(" · ")),
  );
  if (item.kind === "proposal") {
    row.append(quick("✓", "Accept this", accept), quick("✕", "Reject this", reject));
  }
  return row;
}

function drawRows(items, chosen) {
  const kept = new Map(items.map((item) => [item.key, rows.get(item.key) ?? makeRow(item)]));
  for (const [key, row] of rows) if (!kept.has(key)) row.remove();
  rows = kept;
  let next = $("items").firstChild;
  for (const row of rows.values()) {
    if (row === next) next = row.nextSibling;
    else $("items").insertBefore(row, next);
  }
  for (const item of items) {
    Object.assign(rows.get(item.key), { item, ariaSelected: item.key === chosen?.key });
  }
}

function drawInspector(item) {
  for (const edge of ["start", "end"]) {
    const isTyping = document.activeElement === $(edge) && item?.key === chosenKey;
    if (!isTyping) $(edge).value = item ? markOf(item)[edge] ?? "" : "";
    $(edge).disabled = (item?.[edge] ?? null) === null;
  }
  const { start = null, end = null } = item ?? {};
  const first = start === null ? "" : video.frames.at(start);
  const frames = end === null
    ? `Frame ${first}`
    : `Frames ${first} to ${video.frames.lastBefore(end)}`;
  setText("frames", start === null ? "" : frames);
  $("accept").disabled = !item || item.kind === "label";
  $("reject").disabled = $("rename").disabled = !item;
  $("similar").disabled = start === null;
  setText("reject-text", !item || item.kind === "proposal" ? "Reject" : "Remove");
}

function whyEmpty() {
  if (video.checked) return "Checked: nothing happens in this video.";
  return `${video.model ? "Nothing is proposed here" : "Nothing is marked yet"}. Press a class's ` +
    "key where it starts and ends, or mark the video as checked if nothing happens in it.";
}

function adviceOn() {
  if (video.error) return `${video.error} The other videos are not affected.`;
  if (video.again.length) return `Look at it again for ${video.again.join(", ")}, then check it.`;
  return video.is_awaited ? "Its proposals are still to come." : "";
}

function draw() {
  const [items, chosen] = [video ? shownItems() : [], selected()];
  $("editor").hidden = openId === null;
  $("no-video").hidden = openId !== null;
  $("checked").checked = Boolean(video?.checked);
  const waiting = video ? acceptable().length : 0;
  const next = video?.checked ? "Next unchecked" : "Mark checked, then next";
  if ($("name").textContent !== openId) $("name").replaceChildren(middleElided(openId ?? ""));
  setText("done-text", waiting ? `Accept ${waiting}, check, then next` : next);
  const advice = video && adviceOn();
  setNote("video-note", advice);
  setNote("no-items", video && !advice && !items.length ? whyEmpty() : "");
  const rejected = video?.items.filter((item) => item.rejected).length;
  $("show-rejected").parentNode.hidden = !rejected;
  setText("rejected-text", `Show ${count(rejected ?? 0, "rejection")}`);
  $("doubt").hidden = !video?.model;
  drawRows(items, chosen);
  drawInspector(chosen);
  if (chosen && chosen.key !== chosenKey) {
    rows.get(chosen.key)?.scrollIntoView({ block: "nearest" });
    timeline.lanes.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
  }
  chosenKey = chosen?.key;
}

for (const edge of ["start", "end"]) {
  $(edge).onchange = async () => {
    const [item, time] = [selected(), $(edge).valueAsNumber];
    if (item && time >= 0) await retime(item, { ...item, [edge]: clamp(time, 0, video.duration) });
    $(edge).value = selected()?.[edge] ?? "";
  };
}

// After a click, Space should play and not press that button again, even after its dialog.
addEventListener("click", ({ target, detail }) => {
  if (
    detail && view === "videos" && !target.closest("dialog") &&
    target.closest("button, [type=checkbox]")
  ) $("timeline").focus();
}, { capture: true });
$("speed").addEventListener("change", () => $("timeline").focus());
$("show-rejected").onchange = () => select(selected());
onVideo(draw);
onRecording(() =>
  setText("add-text", running().some(({ label }) => !label) ? "End it" : "Segment")
);
onState(() => {
  if (colours === (colours = JSON.stringify(state.classes))) return;
  for (const row of rows.values()) row.firstChild.style = colourOf(row.item.label);
});
