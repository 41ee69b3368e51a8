// Painting boxes, and finding the one under the pointer. All in screen pixels.

import { colourOf } from "./state.js";

const GRIP = 7;
const TAG = 16;
const DASHES = { rejected: [2, 3], suggested: [7, 4] };

export const caption = (box) =>
  box.state === "accepted" ? `✓ ${box.label}` : `${box.label} ${box.score.toFixed(2)}`;

/** `placed` pairs each box, best first, with its corners on the screen. */
export function paintBoxes(context, placed, selected, [width, height]) {
  const visible = placed.filter(
    ([, [x1, y1, x2, y2]]) => x2 > 0 && y2 > 0 && x1 < width && y1 < height,
  );
  const chosen = visible.filter(([box]) => box === selected);
  for (const [box, [x1, y1, x2, y2]] of [...visible.toReversed(), ...chosen]) {
    const line = Math.min(x2 - x1, y2 - y1) < 18 ? 1 : 2;
    // Outside the box, so that a tiny object stays visible.
    const outline = [x1 - line / 2, y1 - line / 2, x2 - x1 + line, y2 - y1 + line];
    context.setLineDash([]);
    Object.assign(context, { strokeStyle: "#0007", lineWidth: line + 1.5 });
    context.strokeRect(...outline);
    context.setLineDash(DASHES[box.state] ?? []);
    Object.assign(context, { strokeStyle: inkOf(box), lineWidth: line });
    context.strokeRect(...outline);
  }
  context.setLineDash([]);
  for (const [box, corners] of visible) if (box.state === "accepted") paintTick(context, corners);
  paintCaptions(context, visible, selected);
  for (const [, corners] of chosen) paintGrips(context, corners);
}

const inkOf = (box) => (box.state === "rejected" ? "#ff7070" : colourOf(box.label));
const meet = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

/** Only where a caption hides no other box: in a crowd, the colour tells the label. */
function paintCaptions(context, visible, selected) {
  context.font = "600 11px system-ui, sans-serif";
  const taken = visible.map(([, corners]) => corners);
  const wide = visible
    .filter(([box, [x1, , x2]]) => box !== selected && x2 - x1 > 26)
    .slice(0, 150);
  for (const [box, [x1, y1]] of [...wide, ...visible.filter(([box]) => box === selected)]) {
    const text = caption(box).slice(0, 48);
    const top = y1 - TAG - (box === selected ? 7 : 2);
    const tag = [x1 - 2, top, x1 + context.measureText(text).width + 6, top + TAG];
    if (box !== selected && taken.some((other) => meet(tag, other))) continue;
    taken.push(tag);
    context.fillStyle = inkOf(box);
    context.fillRect(tag[0], tag[1], tag[2] - tag[0], TAG);
    context.fillStyle = "#000";
    context.fillText(text, x1 + 2, top + 12);
  }
}

function paintTick(context, [x1, y1, x2, y2]) {
  const size = Math.min(Math.max(Math.min(x2 - x1, y2 - y1) / 4, 2.5), 7);
  Object.assign(context, { fillStyle: "#4cd68a", strokeStyle: "#06121d", lineWidth: size / 4 });
  context.beginPath();
  context.arc(x2, y2, size, 0, 2 * Math.PI);
  context.fill();
  context.beginPath();
  for (const [x, y] of [
    [-0.5, 0],
    [-0.1, 0.4],
    [0.5, -0.35],
  ])
    context.lineTo(x2 + x * size, y2 + y * size);
  context.stroke();
}

function paintGrips(context, [x1, y1, x2, y2]) {
  Object.assign(context, { fillStyle: "#fff", strokeStyle: "#000", lineWidth: 1 });
  for (const x of [x1 - 6, x2 - 1]) {
    for (const y of [y1 - 6, y2 - 1]) {
      context.fillRect(x, y, 7, 7);
      context.strokeRect(x, y, 7, 7);
    }
  }
}

/** The smallest box at a point, so that one inside another can be reached. */
export function boxAt(placed, [x, y]) {
  const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);
  const under = placed.filter(([, corners]) => meet(corners, [x - 3, y - 3, x + 3, y + 3]));
  return under.sort(([, a], [, b]) => area(a) - area(b))[0]?.[0];
}

/** Which of x1, y1, x2, y2 a drag from this point moves: all four from the inside, none from outside. */
export function gripAt(corners, point) {
  if (!meet(corners, [...point.map((at) => at - GRIP), ...point.map((at) => at + GRIP)])) return [];
  const sides = [0, 1].flatMap((axis) => {
    const [low, high] = [corners[axis], corners[axis + 2]];
    const reach = Math.min(GRIP, (high - low) / 4);
    return point[axis] < low + reach ? [axis] : point[axis] > high - reach ? [axis + 2] : [];
  });
  return sides.length ? sides : [0, 1, 2, 3];
}

export function gripCursor(sides) {
  if (sides.length === 4) return "move";
  if (sides.length === 1) return sides[0] % 2 ? "ns-resize" : "ew-resize";
  return sides[1] - sides[0] === 1 ? "nwse-resize" : "nesw-resize";
}

export const upright = ([x1, y1, x2, y2]) => [
  Math.min(x1, x2),
  Math.min(y1, y2),
  Math.max(x1, x2),
  Math.max(y1, y2),
];
