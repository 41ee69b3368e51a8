// A box as a crop with its caption, for the gallery and for an object's sightings.

import { cropAddress } from "./api.js";
import { fileName, make, swatch } from "./dom.js";
import { colourOf, state } from "./state.js";

export function makeCard(box) {
  const image = make("img", { loading: "lazy", draggable: false });
  image.onerror = () => (image.alt = `Cannot read ${state.run.titles[box.picture]}`);
  const card = make(
    "figure",
    {},
    image,
    make("figcaption"),
    fileName(state.run.titles[box.picture]),
  );
  fillCard(card, box);
  return card;
}

/** In place, so that its crop is not fetched again. */
export function fillCard(card, box, { selected = false, sightings = 0 } = {}) {
  const [image, caption] = card.children;
  if (image.getAttribute("src") !== cropAddress(box)) image.src = cropAddress(box);
  card.className = `card ${box.state} ${selected ? "on" : ""}`;
  caption.replaceChildren(
    swatch(colourOf(box.label)),
    make("b", { className: "clip", title: box.label }, box.label),
    make(
      "span",
      { className: "quiet end" },
      (sightings > 1 ? `×${sightings} · ` : "") + box.score.toFixed(2),
    ),
  );
}
