// Trying a prompt on the picture in view. Its boxes are only suggestions until they are kept.

import { runTask } from "./api.js";
import { $, make, plural, sentence, showProgress } from "./dom.js";
import { emit, filter, on, save, state } from "./state.js";

let trial = null; // The picture that was searched, and the suggestions that are left.

export const suggestions = (picture) => (trial?.picture === picture ? trial.boxes : []);

export async function settle(boxes, keep, label) {
  const own = trial;
  own.boxes = own.boxes.filter((box) => !boxes.includes(box));
  if (!own.boxes.length) trial = null;
  render();
  if (!keep) return;
  const kept = boxes.map(({ box, score, ...rest }) => ({ box, score, label: label ?? rest.label }));
  if (await save("add", { picture: own.picture, boxes: kept })) return;
  own.boxes.push(...boxes);
  trial ??= own;
  render();
}

function render() {
  $("trial-panel").hidden = !trial || !(trial.running || trial.picture === state.picture);
  emit("suggested");
  if (!trial) return;
  const { running, boxes, text, known, models } = trial;
  $("trial-progress").hidden = !running;
  $("keep-all").hidden = !boxes.length;
  $("discard").hidden = running;
  $("discard").textContent = boxes.length ? "Discard" : "Close";
  const already = known ? `, and ${plural(known, "box")} already there` : "";
  $("trial-text").textContent = text ?? `${plural(boxes.length, "suggestion")}${already}`;
  $("trial-text").append(make("small", { className: "quiet" }, models?.join("; ") ?? ""));
}

$("trial").onsubmit = async (event) => {
  event.preventDefault();
  document.activeElement.blur();
  const [picture, began] = [state.picture, Date.now()];
  trial = { picture, boxes: [], running: true, text: "Starting" };
  $("try").disabled = true;
  render();
  try {
    const result = await runTask(
      "trial",
      { ...filter(), picture, find: $("find").value },
      (status) => {
        const tiles = status.total ? ` tile ${status.done} of ${status.total}` : "";
        trial.text = `${status.stage}${tiles} · ${Math.round((Date.now() - began) / 1000)} s`;
        showProgress($("trial-progress"), status);
        $("trial-text").textContent = trial.text;
      },
    );
    const boxes = result.boxes.map((box, index) => ({
      ...box,
      id: `suggestion ${index}`,
      state: "suggested",
    }));
    trial = { ...result, picture, boxes };
  } catch (error) {
    trial = { picture, boxes: [], text: sentence(error.message) };
  }
  $("try").disabled = false;
  render();
};
$("keep-all").onclick = () => settle(trial.boxes, true);
$("discard").onclick = () => settle(trial.boxes, false);
on("moved", render);
