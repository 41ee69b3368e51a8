// The gallery: crops, best first, a page at a time. A decided crop stays in its place on the page.

import { named, post } from "./api.js";
import { fillCard, makeCard } from "./cards.js";
import { $, count, make, oneAtATime } from "./dom.js";
import { emit, filter, on } from "./state.js";
import { judge } from "./verdicts.js";

let starts = [null]; // For each page so far, the score and id that it comes after.
let page = null;
let at = 0;
let turning = false;
let outdated = true;

const more = () => page.before + page.boxes.length < page.total;

const load = oneAtATime(async () => {
  outdated = false;
  const asked = {
    ...filter(),
    showing: $("showing").value,
    grouped: $("grouped").checked,
    after: starts.at(-1),
  };
  page = {
    ...(await post("gallery", asked).finally(() => (turning = false))),
    grouped: asked.grouped,
  };
  const { boxes, before, total } = page;
  const cards = boxes.map((box, index) =>
    Object.assign(makeCard(box), { onclick: () => move(index), ondblclick: reveal }),
  );
  $("cards").replaceChildren(
    ...(cards.length
      ? cards
      : [make("p", { className: "message" }, "Nothing to show with these filters.")]),
  );
  $("page").textContent = boxes.length
    ? `${count(before + 1)}–${count(before + boxes.length)} of ${count(total)}`
    : "No boxes";
  $("page-back").disabled = starts.length < 2;
  $("page-on").disabled = !more();
  at = Math.max(Math.min(at, boxes.length - 1), 0);
  move(at);
});

function turn(by) {
  if (turning || !page || (by > 0 ? !more() : starts.length < 2)) return;
  const last = page.boxes.at(-1);
  starts = by > 0 ? [...starts, [last.score, last.id]] : starts.slice(0, -1);
  [at, turning] = [by > 0 ? 0 : Infinity, true];
  load();
}

function restart() {
  [starts, at, outdated] = [[null], 0, true];
  if (!$("gallery").hidden) load();
}

function render() {
  page.boxes.forEach((box, index) => {
    fillCard($("cards").children[index], box, {
      selected: index === at,
      sightings: page.grouped && page.sightings[index],
    });
  });
}

function move(to) {
  if (turning || !page?.boxes.length) return;
  if (to < 0 || to >= page.boxes.length) return turn(Math.sign(to));
  at = to;
  render();
  $("cards").children[at].scrollIntoView({ block: "nearest" });
}

function decide(action, label) {
  const box = !turning && page?.boxes[at];
  if (!box) return;
  judge([box], action, { label, whole: page.grouped });
  move(at + 1);
}

async function refresh() {
  const own = page;
  if (!own) return;
  const now = new Map(
    (await post("boxes", { boxes: named(own.boxes) })).map((box) => [box.id, box]),
  );
  if (own !== page) return;
  if (now.size < own.boxes.length) return load();
  own.boxes = own.boxes.map((box) => now.get(box.id));
  render();
}

function reveal() {
  const box = page?.boxes[at];
  if (box) emit("go", "pictures", box.picture, box.id);
}

const columns = () => getComputedStyle($("cards")).gridTemplateColumns.split(" ").length;

$("showing").onchange = $("grouped").onchange = restart;
$("page-back").onclick = () => turn(-1);
$("page-on").onclick = () => turn(1);
on("filter", restart);
on("changed", () => (outdated ||= $("gallery").hidden));

export const gallery = {
  show: () => outdated && load(),
  refresh,
  decide,
  undone({ id }) {
    const index = page?.boxes.findIndex((box) => box.id === id);
    if (index >= 0) move(index);
    else if (at === 0) turn(-1); // The last decision of a page turns it.
  },
  keys: {
    arrowleft: () => move(at - 1),
    arrowright: () => move(at + 1),
    arrowup: () => move(at - columns()),
    arrowdown: () => move(at + columns()),
    pageup: $("page-back").onclick,
    pagedown: $("page-on").onclick,
    enter: reveal,
  },
};
