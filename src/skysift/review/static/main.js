// Starting the page, switching views, the keyboard, and keeping up with other tabs.

import { get, openRun } from "./api.js";
import { $, make, toast } from "./dom.js";
import "./exports.js";
import { gallery } from "./gallery.js";
import { map } from "./map.js";
import { pictures } from "./pictures.js";
import { startSidebar } from "./sidebar.js";
import { on, recount, refresh, save, state } from "./state.js";
import { verdictKeys } from "./verdicts.js";

const views = { pictures, gallery, map };
let current = "pictures";

function go(name, ...place) {
  current = name;
  for (const button of document.querySelectorAll("[data-view]")) {
    button.classList.toggle("on", button.dataset.view === name);
    $(button.dataset.view).hidden = button.dataset.view !== name;
  }
  views[name].viewport?.resize();
  remember();
  return views[name].show(...place);
}

const remember = () => history.replaceState(null, "", `#${current}/${state.picture + 1}`);

async function undo() {
  const undone = await save("undo");
  if (current === "pictures" && Number.isInteger(undone?.picture))
    await go(current, undone.picture, undone.id);
  else if (undone) views[current].undone?.(undone);
}

function keys() {
  const { decide, keys, viewport } = views[current];
  const zoom = (factor) => () => viewport?.zoomBy(factor);
  const switches = { p: () => go("pictures"), g: () => go("gallery"), m: () => go("map") };
  return {
    ...verdictKeys(decide),
    ...switches,
    z: undo,
    "+": zoom(1.5),
    "=": zoom(1.5),
    "-": zoom(1 / 1.5),
    ...keys,
  };
}

function onKey(event) {
  const key = event.key?.toLowerCase();
  const { target } = event;
  if (target === $("find") && key === "escape") target.blur();
  // A control that was reached with Tab keeps its own keys.
  const own =
    target.matches("input:not([type]), select") ||
    (target.matches("input") && key.startsWith("arrow"));
  if (
    own ||
    (target.matches("button") && key === "enter") ||
    document.querySelector("dialog[open]")
  )
    return;
  if (event.altKey || ((event.ctrlKey || event.metaKey) && (key !== "z" || event.shiftKey))) return;
  const action = keys()[key];
  if (!action) return;
  event.preventDefault();
  action(event);
}

async function keepUp() {
  try {
    const { revision, stale } = await get("revision");
    $("stale").hidden = !stale;
    if (revision !== state.tally.revision) await refresh();
  } catch (error) {
    toast(error.message);
  }
  setTimeout(keepUp, 1500);
}

async function start() {
  const run = (state.run = await openRun());
  document.title = `${run.name}: Skysift review`;
  Object.assign($("run-name"), {
    textContent: run.name,
    title: `Searched with ${run.models.join(", ")}`,
  });
  $("note-lines").replaceChildren(...run.notes.map((note) => make("div", {}, note)));
  $("notes").hidden = !run.notes.length;
  $("grouping").hidden = !run.grouped;
  $("grouped").checked = run.grouped && run.video;
  startSidebar();
  await recount();

  for (const place of document.querySelectorAll(".verdicts"))
    place.append($("verdicts").content.cloneNode(true));
  for (const button of document.querySelectorAll("[data-key]"))
    button.onclick = () => keys()[button.dataset.key]();
  for (const button of document.querySelectorAll("[data-view]"))
    button.onclick = () => go(button.dataset.view);
  $("undo").onclick = undo;
  $("reload").onclick = () => location.reload();
  $("notes-close").onclick = () => ($("notes").hidden = true);
  addEventListener("keydown", onKey);
  // After the mouse has used a control, the keys belong to the view again.
  addEventListener("click", ({ detail, target }) => {
    if (detail && !target.closest("dialog, select, #find")) document.activeElement.blur();
  });
  addEventListener("change", ({ target }) => target.matches("select") && target.blur());
  on("go", go);
  on("moved", remember);
  on("changed", () => views[current].refresh());

  const [name, number] = location.hash.slice(1).split("/");
  state.picture = number - 1 in run.titles ? number - 1 : 0;
  setTimeout(keepUp, 1500);
  await go(Object.hasOwn(views, name) ? name : "pictures");
}

addEventListener("unhandledrejection", ({ reason }) => toast(reason.message));
start();
