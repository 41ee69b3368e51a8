// What every view shares: the run, the filter, the counts, and the queue of decisions to save.

import { post } from "./api.js";
import { $, oneAtATime, toast } from "./dom.js";

export const state = { run: null, tally: null, threshold: 0, hidden: new Set(), picture: 0 };

const listeners = {};
export const on = (name, listener) => (listeners[name] ??= []).push(listener);
export const emit = (name, ...details) =>
  Promise.all((listeners[name] ?? []).map((listener) => listener(...details)));

export const filter = () => ({ threshold: state.threshold, hidden: [...state.hidden] });
export const inView = (box) =>
  !state.hidden.has(box.label) && (box.score >= state.threshold || box.state === "accepted");
export const colourOf = (label) =>
  state.tally.labels.find(({ name }) => name === label)?.colour ?? "#ffffff";

export const recount = oneAtATime(async () => {
  state.tally = await post("tally", filter());
  await emit("tally");
});

export const refresh = oneAtATime(async () => {
  await recount();
  await emit("changed");
});

let queue = Promise.resolve();
let unsaved = 0;

/** Save decisions in the order in which they were made. Gives the answer, or null if it failed. */
export function save(path, content) {
  unsaved += 1;
  showSaved("Saving…");
  queue = queue.then(async () => {
    const answer = await post(path, content).catch((error) => {
      toast(`Not saved: ${error.message}`);
      return null;
    });
    unsaved -= 1;
    if (!answer) showSaved("Not saved", "failed");
    else if (!unsaved) showSaved("Saved");
    return answer;
  });
  return queue.then(async (answer) => {
    await refresh().catch(() => {});
    return answer;
  });
}

function showSaved(text, kind = "") {
  Object.assign($("saved"), { textContent: text, className: `quiet end ${kind}` });
}

addEventListener("beforeunload", (event) => {
  if (unsaved) event.preventDefault();
});
