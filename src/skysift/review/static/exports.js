// The export dialog.

import { address, runTask } from "./api.js";
import { $, count, make, plural, say, showProgress } from "./dom.js";
import { filter, state } from "./state.js";

const buttons = $("export-dialog").querySelectorAll("[data-format]");
const quoted = (path) => (/^[\w./:\\-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`);

$("export-open").onclick = () => {
  const { checked, partly } = state.tally;
  const hidden = state.hidden.size ? ` Labels left out: ${[...state.hidden].join(", ")}.` : "";
  $("export-filter").textContent =
    `What is in view: accepted boxes, and undecided ones from ${state.threshold.toFixed(2)} up.${hidden}`;
  const waiting = partly.length
    ? ` ${count(partly.length)} more were not checked for every label in view.`
    : "";
  $("export-checked").textContent =
    `${plural(checked.length, "fully checked picture")}, for skysift adapt.${waiting}`;
  $("export-result").hidden = !buttons[0].disabled;
  $("export-dialog").showModal();
};

async function write(format) {
  const busy = (value) => {
    buttons.forEach((button) => (button.disabled = value));
    $("export-progress").hidden = !value;
  };
  busy(true);
  $("export-result").hidden = false;
  say("export-text", "Starting");
  say("export-path", "");
  try {
    const { path, summary } = await runTask("export", { ...filter(), format }, (status) => {
      showProgress($("export-progress"), status);
      say("export-text", status.stage);
    });
    say("export-text", summary);
    const textContent = format === "dataset" ? `skysift adapt ${quoted(path)} --out adapted` : path;
    Object.assign($("export-path"), { textContent, hidden: false });
    if (format !== "dataset")
      make("a", { href: address(`exports/${format}`), download: "" }).click();
  } catch (error) {
    say("export-text", error.message);
  }
  busy(false);
}

buttons.forEach((button) => (button.onclick = () => write(button.dataset.format)));
