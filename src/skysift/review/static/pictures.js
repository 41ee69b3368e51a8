// The picture view: one photo, frame or block with its boxes, which can be drawn and moved.

import { get, named } from "./api.js";
import { boxAt, caption, gripAt, gripCursor, paintBoxes, upright } from "./boxes.js";
import { $, count, make, plural, say, swatch, toast } from "./dom.js";
import { holdOnly, imageOf } from "./images.js";
import { colourOf, emit, filter, inView, on, save, state } from "./state.js";
import { settle, suggestions } from "./trial.js";
import { askLabel, judge } from "./verdicts.js";
import { Viewport } from "./viewport.js";

const CLOSEST = 24; // Screen pixels to one of the picture.
const viewport = new Viewport($("photo"), { draw, press, click, hover });

let shown = null; // The picture on the screen: its number, window, boxes and image.
let selectedId = null;
let dragged = null; // The id and corners of a box that is being drawn or moved.
let drawing = false;
let bare = false;
let turn = 0;

const all = () => (shown ? [...suggestions(shown.number), ...shown.boxes] : []);
const selected = () => visible().find((box) => box.id === selectedId);
const placed = () =>
  visible().map((box) => [box, viewport.toScreen(box.id === dragged?.id ? dragged.box : box.box)]);

function visible() {
  const wanted = (box) =>
    inView(box) &&
    (box.state !== "rejected" || $("show-rejected").checked || box.id === selectedId);
  return bare ? [] : all().filter((box) => box.state === "suggested" || wanted(box));
}

async function open(number, id = null) {
  const last = state.run.titles.length - 1;
  if (last < 0) return say("photo-message", "These results hold no picture.");
  state.picture = Math.min(Math.max(number, 0), last);
  emit("moved");
  await load();
  if (id) select(all().find((box) => box.id === id));
}

async function load() {
  const [mine, number] = [++turn, state.picture];
  const around = [number + 1, number - 1].filter((other) => other in state.run.titles);
  holdOnly([number, shown?.number, ...around]);
  const [about, image] = await Promise.all([
    get(`pictures/${number}`),
    imageOf(number).catch((error) => error),
  ]);
  if (mine !== turn) return;
  const failed = image instanceof Error;
  if (number !== shown?.number) {
    selectedId = null;
    // Frames of a video keep the zoom, so that one spot can be watched.
    const sameVideo = about.time !== null && about.source === shown?.source;
    if (!sameVideo) viewport.fit(about.window, 10, CLOSEST);
  }
  about.boxes.sort((a, b) => b.score - a.score);
  shown = { ...about, number, image: failed ? null : image };
  say("photo-message", failed && image.message);
  update();
  requestAnimationFrame(() => setTimeout(() => mine === turn && around.forEach(imageOf)));
}

function update() {
  viewport.redraw();
  if (!shown) return;
  const { number, checked, boxes } = shown;
  const kept = boxes.filter((box) => inView(box) && box.state !== "rejected").length;
  Object.assign($("title"), { textContent: state.run.titles[number], title: shown.source });
  $("place").textContent =
    `${count(number + 1)} of ${count(state.run.titles.length)} · ${plural(kept, "box")}`;
  $("check").classList.toggle("on", isChecked());
  $("check").disabled = !shown.image;
  $("check-text").textContent = isChecked()
    ? "✓ Checked"
    : checked.length
      ? "Check again"
      : "Mark checked";
  $("check").title = checked.length
    ? `Checked for: ${checked.join(", ")}`
    : "Accept every box in view, and say that none is missing";
  $("draw").classList.toggle("on", drawing);
  const box = selected();
  $("selection").hidden = !box;
  if (!box) return;
  const standing = make(
    "span",
    { className: "quiet" },
    ` · ${box.state === "open" ? "undecided" : box.state}`,
  );
  $("selection-text").replaceChildren(
    swatch(colourOf(box.label)),
    make("b", {}, caption(box)),
    standing,
  );
}

function isChecked() {
  const covered = ({ name }) => state.hidden.has(name) || shown.checked.includes(name);
  return shown.checked.length > 0 && state.tally.labels.every(covered);
}

function draw(context) {
  if (!shown) return;
  if (shown.image?.width) {
    const [x1, y1, x2, y2] = viewport.toScreen(shown.window);
    context.imageSmoothingQuality = "medium";
    context.drawImage(shown.image, x1, y1, x2 - x1, y2 - y1);
  }
  const sketch =
    dragged?.id === null
      ? [[{ label: $("pen").value, state: "accepted" }, viewport.toScreen(dragged.box)]]
      : [];
  paintBoxes(context, [...sketch, ...placed()], selected(), viewport.size);
  // For scripts that drive the page.
  Object.assign($("photo").dataset, {
    picture: shown.image ? shown.number : "",
    corners: viewport.toScreen(shown.window),
  });
}

/** Select a box, and bring it near if it is too small or too far out to be judged. */
function select(box) {
  selectedId = box?.id ?? null;
  update();
  if (!box) return;
  const [x1, y1, x2, y2] = viewport.toScreen(box.box);
  const [width, height] = viewport.size;
  const side = Math.max(x2 - x1, y2 - y1);
  if (side >= 36 && x1 >= 0 && y1 >= 0 && x2 <= width && y2 <= height - 60) return;
  const factor = side < 36 ? 70 / side : Math.min(1, (0.8 * height) / side);
  viewport.zoom(viewport.scale * factor, viewport.toWorld([(x1 + x2) / 2, (y1 + y2) / 2]));
}

function step(by) {
  const boxes = visible();
  const at = boxes.indexOf(selected());
  select(boxes.at(at < 0 ? Math.min(by, 0) : (at + by) % boxes.length));
}

function grip(point) {
  const box = selected();
  return box && box.state !== "suggested" ? gripAt(viewport.toScreen(box.box), point) : [];
}

function hover(point) {
  const sides = grip(point);
  const plain = drawing ? "crosshair" : boxAt(placed(), point) ? "pointer" : "grab";
  $("photo").style.cursor = sides.length ? gripCursor(sides) : plain;
}

function click(point) {
  selectedId = boxAt(placed(), point)?.id ?? null;
  update();
}

function press(point, event) {
  const [start, box, sides] = [
    viewport.toWorld(point),
    selected(),
    event.shiftKey ? [] : grip(point),
  ];
  if (!shown?.image || !(sides.length || drawing || event.shiftKey)) return null;
  const [before, moving] = sides.length
    ? [box.box, sides]
    : [
        [...start, ...start],
        [2, 3],
      ];
  const picture = shown.number;
  return {
    move(to) {
      const shift = viewport.toWorld(to).map((value, i) => value - start[i]);
      const corners = before.map((value, i) => (moving.includes(i) ? value + shift[i % 2] : value));
      dragged = { id: sides.length ? box.id : null, box: upright(corners) };
    },
    async release() {
      const own = dragged;
      if (sides.length)
        await save("judge", { boxes: named([box]), action: "accept", corners: own.box });
      else {
        const answer = await save("add", {
          picture,
          boxes: [{ label: $("pen").value, box: own.box }],
        });
        if (!drawing) selectedId = answer?.ids[0];
      }
      if (dragged === own) dragged = null;
      update();
    },
  };
}

function decide(action, label) {
  const box = selected();
  if (!box) return;
  const boxes = visible();
  const at = boxes.indexOf(box);
  const waiting = [...boxes.slice(at + 1), ...boxes.slice(0, at)];
  const next = waiting.find(
    (other) => other.state === (box.state === "suggested" ? "suggested" : "open"),
  );
  if (box.state === "suggested") settle([box], action === "accept", label);
  else {
    judge([box], action, { label });
    box.state = action === "accept" ? "accepted" : "rejected"; // At once, for a fast typist's next key.
  }
  select(action === "delete" ? null : next);
}

async function toggleChecked() {
  if (!shown?.image || shown.number !== state.picture) return;
  if (suggestions(shown.number).length) return toast("Keep or discard the suggestions first.");
  const [picture, checked] = [shown.number, !isChecked()];
  const saved = await save("check", { ...filter(), picture, checked });
  if (saved && checked && state.picture === picture) await open(picture + 1);
}

function setDrawing(value) {
  drawing = value;
  $("photo").style.cursor = drawing ? "crosshair" : "grab";
  update();
}

let ownLabel = null; // A new label for the pen, until a box carries it.
let pen = null;

function fillPen() {
  const names = new Set([...state.tally.labels.map(({ name }) => name), ownLabel ?? []].flat());
  const usable = [...names].filter((name) => !state.hidden.has(name));
  const options = usable.map((name) => make("option", { value: name }, name));
  $("pen").replaceChildren(...options, make("option", { value: "" }, "New label…"));
  $("pen").value = usable.includes(pen) ? pen : usable[0];
}

$("pen").onchange = async () => {
  pen = $("pen").value || (ownLabel = await askLabel());
  fillPen();
  setDrawing(true);
};
$("previous").onclick = () => open(state.picture - 1);
$("next").onclick = () => open(state.picture + 1);
$("draw").onclick = () => setDrawing(!drawing);
$("check").onclick = toggleChecked;
$("show-rejected").onchange = update;
on("tally", fillPen);
on("filter", update);
on("suggested", update);

function setBare(value) {
  bare = value;
  update();
}
addEventListener("keyup", () => bare && setBare(false));
addEventListener("blur", () => setBare(false));

export const pictures = {
  show: (number = state.picture, id = null) => open(number, id),
  refresh: () => state.run.titles.length && load(),
  decide,
  viewport,
  keys: {
    arrowleft: $("previous").onclick,
    arrowright: $("next").onclick,
    arrowdown: () => step(1),
    arrowup: () => step(-1),
    d: $("draw").onclick,
    c: (event) => event.repeat || toggleChecked(),
    f: () => shown && viewport.fit(shown.window, 10, CLOSEST),
    h: () => setBare(true),
    "/": () => $("find").focus(),
    escape: () => (selected() ? select(null) : setDrawing(false)),
  },
};
