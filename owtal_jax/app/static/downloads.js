// Fetches an export before saving it, so that the wait and any failure show on the page.

import { respond } from "./api.js";
import { $, element, setText } from "./dom.js";
import { whenSaved } from "./edits.js";
import { onState } from "./state.js";

const KEEP_MS = 60_000;
const RETRY_MS = 1000;

/** Waits for as long as the server says that a part is still to come. */
async function whenComplete(url, name) {
  for (;;) {
    try {
      return await respond(url);
    } catch (error) {
      if (error.status !== 503) throw error;
      setText("download-note", `${error.message} ${name} will be made when they are there.`);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

async function download(button) {
  const name = button.value;
  if (button.ariaDisabled) return;
  button.ariaDisabled = true; // Unlike `disabled`, this keeps the focus.
  setText("download-note", `Preparing ${name}…`);
  try {
    await whenSaved();
    const url = `export/${name}${$("with-proposals").checked ? "?proposals=1" : ""}`;
    const response = await whenComplete(url, name);
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
    const leftOut = decodeURIComponent(response.headers.get("Left-Out"));
    setText("download-note", `${name} is in your downloads. ${leftOut}`.trim());
  } catch ({ message }) {
    setText("download-note", `${name} could not be made. ${message}`);
  }
  button.ariaDisabled = null;
}

for (const button of $("downloads").querySelectorAll("button")) {
  button.onclick = () => download(button);
}

onState(({ counts, labels, model }) => {
  $("with-proposals").disabled = !model;
  setText(
    "export-note",
    counts.marks
      ? `These hold the segments that you have accepted. All your work, points too, is in ${labels}.`
      : "Nothing has been accepted yet. Accept some matches under Search, or segments under Videos.",
  );
});
