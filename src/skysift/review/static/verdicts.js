// Accepting, rejecting and relabelling, which work alike in every view.

import { named } from "./api.js";
import { $, make } from "./dom.js";
import { save, state } from "./state.js";

export const judge = (boxes, action, more) =>
  save("judge", { boxes: named(boxes), action, ...more });

/** Gives the label that is typed, or null. */
export function askLabel() {
  const dialog = $("label-dialog");
  const names = state.tally.labels.map(({ name }) => name);
  $("known-labels").replaceChildren(...names.map((value) => make("option", { value })));
  $("label-name").value = dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      document.activeElement.blur();
      const typed = dialog.returnValue && $("label-name").value.trim();
      // "Car" beside "car" would be two classes to train.
      resolve(
        names.find((name) => name === typed) ??
          names.find((name) => name.toLowerCase() === typed.toLowerCase()) ??
          (typed || null),
      );
    };
  });
}

/** The keys for a view's `decide(action, label)`. */
export function verdictKeys(decide) {
  const keys = {
    a: () => decide("accept"),
    r: () => decide("reject"),
    delete: () => decide("delete"),
    backspace: () => decide("delete"),
    l: () => askLabel().then((label) => label && decide("accept", label)),
  };
  state.tally.labels
    .slice(0, 9)
    .forEach(({ name }, index) => (keys[index + 1] = () => decide("accept", name)));
  return keys;
}
