// Building the page. Text is only ever added as text nodes, so a label can never become markup.

export const $ = (id) => document.getElementById(id);
export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) =>
  `${count(number)} ${noun}${number === 1 ? "" : noun.endsWith("x") ? "es" : "s"}`;
export const sentence = (text) =>
  /^[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text;

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function swatch(colour) {
  const element = make("span", { className: "swatch" });
  element.style.background = colour;
  return element;
}

/** A file name that is cut in the middle, since a camera's names differ at their end. */
export function fileName(name) {
  const letters = [...name];
  const start = make("span", { className: "clip" }, letters.slice(0, -10).join(""));
  return make("span", { className: "name", title: name }, start, letters.slice(-10).join(""));
}

/** Show `text` in an element, or hide the element if there is none. */
export function say(id, text) {
  $(id).textContent = text ? sentence(text) : "";
  $(id).hidden = !text;
}

let toastTimer;
export function toast(text) {
  say("toast", text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => say("toast", ""), 7000);
}

/** A progress bar that runs to and fro while the total is unknown. */
export function showProgress(bar, { done, total }) {
  if (total) Object.assign(bar, { max: total, value: done });
  else bar.removeAttribute("value");
}

/** Calls of `work` never overlap, and those that pile up meanwhile become one. */
export function oneAtATime(work) {
  let running = Promise.resolve();
  let waiting = null;
  return () => {
    waiting ??= running.then(() => {
      waiting = null;
      return work();
    });
    running = waiting.catch(() => {});
    return waiting;
  };
}
