// The filter, the counts and the list of pictures.

import { $, count, fileName, make, swatch } from "./dom.js";
import { emit, on, recount, state } from "./state.js";

const ROW = 28; // Pixels, as in the style sheet.

export function startSidebar() {
  state.threshold = Math.floor(state.run.lowest * 100) / 100;
  Object.assign($("threshold"), { min: state.threshold, value: state.threshold });
  $("threshold-value").textContent = state.threshold.toFixed(2);
}

function filtered() {
  emit("filter");
  recount();
}

function showCounts() {
  const { labels, states, checked, undo } = state.tally;
  const rows = $("labels").children;
  const same =
    rows.length === labels.length && labels.every(({ name }, index) => rows[index].title === name);
  if (!same) $("labels").replaceChildren(...labels.map(labelRow));
  labels.forEach((label, index) => (rows[index].lastChild.textContent = count(label.count)));
  $("total").textContent = count(states.open + states.accepted);
  for (const [name, number] of Object.entries(states)) {
    $(`count-${name}`).textContent = count(number);
    $("meter").querySelector(`.${name}`).style.flexGrow = number;
  }
  $("count-checked").textContent =
    `${count(checked.length)} of ${count(state.run.titles.length)} checked`;
  $("undo").disabled = !undo;
  showRows();
}

function labelRow({ name, colour }, index) {
  const toggle = make("input", { type: "checkbox", checked: !state.hidden.has(name) });
  toggle.onchange = () => {
    state.hidden[toggle.checked ? "delete" : "add"](name);
    filtered();
  };
  const key = index < 9 ? make("kbd", {}, index + 1) : "";
  const text = make("span", { className: "clip" }, name);
  return make(
    "label",
    { title: name },
    toggle,
    swatch(colour),
    text,
    key,
    make("span", { className: "end" }),
  );
}

/** Only the rows in sight exist, since a video has tens of thousands. */
function showRows() {
  if (!state.tally) return;
  const { titles } = state.run;
  const [checked, partly] = [new Set(state.tally.checked), new Set(state.tally.partly)];
  const first = Math.max(Math.floor($("list").scrollTop / ROW) - 5, 0);
  const rows = titles
    .slice(first, first + Math.ceil(innerHeight / ROW) + 10)
    .map((title, index) => {
      const number = first + index;
      const mark = checked.has(number) ? "checked" : partly.has(number) ? "partly" : "";
      const dot = make("i", {
        title:
          { checked: "Fully checked", partly: "Not checked for every label in view" }[mark] ?? "",
      });
      const boxes = make("span", { className: "quiet end" }, count(state.tally.pictures[number]));
      const className = `row ${mark} ${number === state.picture ? "on" : ""}`;
      return make(
        "div",
        { className, onclick: () => emit("go", "pictures", number) },
        dot,
        fileName(title),
        boxes,
      );
    });
  Object.assign($("rows").style, {
    height: `${titles.length * ROW}px`,
    paddingTop: `${first * ROW}px`,
  });
  $("rows").replaceChildren(...rows);
}

$("threshold").oninput = () => {
  state.threshold = $("threshold").valueAsNumber;
  $("threshold-value").textContent = state.threshold.toFixed(2);
  filtered();
};
$("list").onscroll = showRows;
on("tally", showCounts);
on("moved", () => {
  const [list, top] = [$("list"), state.picture * ROW];
  list.scrollTop = Math.min(Math.max(list.scrollTop, top + 2 * ROW - list.clientHeight), top - ROW);
  showRows();
});
