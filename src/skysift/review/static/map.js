// The map: one dot for each object, over the ground that the pictures cover.

import { get } from "./api.js";
import { makeCard } from "./cards.js";
import { $, count, make, oneAtATime, plural, say, swatch } from "./dom.js";
import { colourOf, emit, inView, on, state } from "./state.js";
import { metresAt, paintTiles, project } from "./tiles.js";
import { judge } from "./verdicts.js";
import { Viewport } from "./viewport.js";

const CLOSEST = 2 ** 32; // About a centimetre to the pixel.
const MOST_CROPS = 24;
const viewport = new Viewport($("chart"), { draw, click, hover, farthest: 0.002 });

let survey = null;
let objects = []; // Those that pass the filter, best first.
let chosen = null; // An object with its boxes, as the side panel shows it.
let asked = null;

const mappable = () => survey?.objects.length > 0 || survey?.footprints.length > 0;

const load = oneAtATime(async () => {
  if (survey?.revision === state.tally.revision) return;
  if (survey) $("map-note").textContent = "Updating…";
  else say("map-message", "Placing the objects…");
  const first = !survey;
  try {
    const fresh = await get("map");
    if (survey && fresh.revision < state.tally.revision) return; // A newer one is on its way.
    survey = fresh;
  } catch (error) {
    [survey, objects] = [null, []];
    choose(null);
    $("map-count").textContent = $("map-note").textContent = "";
    return say("map-message", error.message);
  }
  const near = survey.objects[0]?.lon ?? survey.footprints[0]?.rim[0][1];
  for (const found of survey.objects) found.at = project(found.lat, found.lon, near);
  for (const footprint of survey.footprints)
    footprint.rim = footprint.rim.map((place) => project(...place, near));
  survey.objects.sort((a, b) => b.score - a.score);
  say(
    "map-message",
    !mappable() &&
      `Nothing here can be put on a map${survey.remarks.length ? ` (${survey.remarks[0]})` : ""}.`,
  );
  $("map-note").textContent = survey.unplaced
    ? `${plural(survey.unplaced, "box")} without a position or track`
    : "";
  $("map-note").title = survey.remarks.join("\n");
  refilter();
  if (first) fit();
  if (chosen) await open(chosen.boxes[0].id).catch(() => choose(null));
});

function refilter() {
  if (!survey) return;
  objects = survey.objects.filter(inView);
  $("map-count").textContent = mappable() ? plural(objects.length, "object") : "No positions";
  viewport.redraw();
}

function fit() {
  const points = survey
    ? [...survey.objects.map(({ at }) => at), ...survey.footprints.flatMap(({ rim }) => rim)]
    : [];
  if (!points.length) return;
  const bound = (pick, axis) =>
    points.reduce((most, point) => pick(most, point[axis]), points[0][axis]);
  viewport.fit(
    [bound(Math.min, 0), bound(Math.min, 1), bound(Math.max, 0), bound(Math.max, 1)],
    36,
    CLOSEST,
  );
}

function draw(context) {
  if (!mappable()) return $("scale").replaceChildren();
  if ($("tiles").checked) paintTiles(context, viewport);
  const metres = metresAt(viewport.centre[1]) / viewport.scale; // To the pixel.
  const power = 10 ** Math.floor(Math.log10(150 * metres));
  const length = [5, 2, 1].map((times) => times * power).find((value) => value <= 150 * metres);
  $("scale").textContent = length >= 1000 ? `${count(length / 1000)} km` : `${count(length)} m`;
  $("scale").style.width = `${length / metres}px`;
  if ($("footprints").checked) paintFootprints(context);

  const [width, height] = viewport.size;
  const dots = objects.map((found) => [found, viewport.toScreen(found.at)]);
  const seen = dots.filter(([, [x, y]]) => x > -9 && y > -9 && x < width + 9 && y < height + 9);
  const radius = Math.min(Math.max(0.9 / metres, seen.length > 1500 ? 1.5 : 4), 7);
  const colours = new Map(state.tally.labels.map(({ name, colour }) => [name, colour]));
  for (const [found, [x, y]] of seen.reverse()) {
    context.fillStyle = colours.get(found.label) ?? "#fff";
    if (radius < 3) context.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
    else
      circle(
        context,
        [x, y],
        radius,
        context.fillStyle,
        found.accepted ? "#fff" : "#000",
        found.accepted ? 2 : 1,
      );
  }
  const found = objects.find(({ detection }) => detection === chosen?.object.detection);
  if (found) {
    circle(
      context,
      viewport.toScreen(found.at),
      found.error_m / metres,
      "#5cb8ff1c",
      "#5cb8ff80",
      1,
    );
    circle(context, viewport.toScreen(found.at), radius + 4, "#0000", "#5cb8ff", 2.5);
  }
}

function circle(context, centre, radius, fillStyle, strokeStyle, lineWidth) {
  Object.assign(context, { fillStyle, strokeStyle, lineWidth });
  context.beginPath();
  context.arc(...centre, radius, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
}

function paintFootprints(context) {
  const few = survey.footprints.length <= 60;
  const showing = new Set(chosen?.boxes.map(({ picture }) => picture));
  for (const { picture, rim } of survey.footprints) {
    context.beginPath();
    for (const point of rim) context.lineTo(...viewport.toScreen(point));
    context.closePath();
    Object.assign(context, {
      fillStyle: "#8fb4dd10",
      strokeStyle: showing.has(picture) ? "#8fb4ddb0" : few ? "#8fb4dd50" : "#8fb4dd20",
    });
    if (few) context.fill();
    context.stroke();
  }
}

function nearest(items, placeOf, [x, y], within) {
  let best = null;
  for (const item of items) {
    const [left, top] = viewport.toScreen(placeOf(item));
    const distance = Math.hypot(left - x, top - y);
    if (distance < within) [best, within] = [item, distance];
  }
  return best;
}

const objectAt = (point) => nearest(objects, ({ at }) => at, point, 12);

function hover(point) {
  $("chart").style.cursor = objectAt(point) ? "pointer" : "grab";
}

function click(point) {
  const found = objectAt(point);
  if (found) open(found.detection);
  else choose(null);
}

async function open(id) {
  asked = id;
  const answer = await get(`sightings/${encodeURIComponent(id)}`);
  if (asked === id) choose(answer.boxes.length ? answer : null);
}

function choose(answer) {
  [chosen, asked] = [answer, null];
  $("object").hidden = !answer;
  viewport.redraw();
  if (!answer) return;
  const { object, boxes } = answer;
  const facts = {
    Position: `${object.lat.toFixed(6)}, ${object.lon.toFixed(6)}`,
    "Error (95%)": `${object.error_m.toFixed(1)} m`,
    Size: `${object.length_m.toFixed(1)} × ${object.width_m.toFixed(1)} m`,
    Score: boxes.some((box) => box.state === "accepted") ? "accepted" : object.score.toFixed(2),
    "Also called": object.other_labels.join(", "),
    Areas: object.areas.join(", "),
    Moving: object.moving && "shown where last seen",
  };
  const rows = Object.entries(facts).filter(([, value]) => value);
  $("object-name").replaceChildren(swatch(colourOf(object.label)), `${object.label} #${object.id}`);
  $("object-facts").replaceChildren(
    ...rows.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]),
  );
  $("sighting-count").textContent =
    (boxes.length > MOST_CROPS ? `best ${MOST_CROPS} of ` : "") + count(boxes.length);
  const card = (box) =>
    Object.assign(makeCard(box), { onclick: () => emit("go", "pictures", box.picture, box.id) });
  $("sightings").replaceChildren(...boxes.slice(0, MOST_CROPS).map(card));
}

function step(by) {
  const at = objects.findIndex(({ detection }) => detection === chosen?.object.detection);
  const found = objects.at(at < 0 ? Math.min(by, 0) : (at + by) % objects.length);
  if (!found) return;
  if (!viewport.fitted) viewport.zoom(viewport.scale, found.at);
  open(found.detection);
}

/** The dot changes at once, since merging a large survey anew takes seconds. */
function decide(action, label) {
  if (!chosen) return;
  const { boxes, object } = chosen;
  const found = survey.objects.find(({ detection }) => detection === object.detection);
  if (action === "accept")
    Object.assign(found ?? {}, { accepted: true, score: 1, label: label ?? object.label });
  else {
    survey.objects = survey.objects.filter((other) => other !== found);
    choose(null);
  }
  survey.revision = null; // Asked for again even if saving fails.
  refilter();
  judge(boxes, action, { label });
}

$("chart").ondblclick = (event) => {
  const middle = ({ rim }) =>
    [0, 1].map((axis) => rim.reduce((sum, point) => sum + point[axis], 0) / rim.length);
  const point = viewport.point(event);
  const footprint = !objectAt(point) && nearest(survey?.footprints ?? [], middle, point, Infinity);
  if (footprint) emit("go", "pictures", footprint.picture);
};
$("footprints").onchange = $("tiles").onchange = () => {
  $("credit").hidden = !$("tiles").checked;
  viewport.redraw();
};
on("filter", refilter);

export const map = {
  show: load,
  refresh: () => void load(), // Not waited for, so that the counts keep up meanwhile.
  decide,
  viewport,
  keys: { f: fit, arrowdown: () => step(1), arrowup: () => step(-1), escape: () => choose(null) },
};
