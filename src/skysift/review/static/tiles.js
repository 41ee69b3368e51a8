// Web Mercator, in which the world is a square of side 1, and OpenStreetMap's tiles for it.

const EQUATOR = 40075016.686;
const DEEPEST = 19;
const held = new Map();

/** `near` is a longitude to stay close to, so that a survey across the 180th meridian is one piece. */
export function project(lat, lon, near) {
  const east = lon - 360 * Math.round((lon - near) / 360);
  return [east / 360 + 0.5, 0.5 - Math.asinh(Math.tan((lat * Math.PI) / 180)) / (2 * Math.PI)];
}

/** Metres on the ground to one unit of the world, at this height in it. */
export const metresAt = (y) => EQUATOR / Math.cosh((0.5 - y) * 2 * Math.PI);

/** The only place where the page asks for anything beyond this computer. */
export function paintTiles(context, viewport) {
  const zoom = Math.min(Math.max(Math.round(Math.log2(viewport.scale / 256)), 0), DEEPEST);
  const across = 2 ** zoom;
  const [left, top, right, bottom] = viewport
    .toWorld([0, 0, ...viewport.size])
    .map((at) => Math.floor(at * across));
  context.globalAlpha = 0.6;
  for (let y = Math.max(top, 0); y <= Math.min(bottom, across - 1); y++) {
    for (let x = left; x <= right; x++) {
      const name = `${zoom}/${((x % across) + across) % across}/${y}`;
      if (!held.has(name) && !viewport.glide) {
        const src = `https://tile.openstreetmap.org/${name}.png`;
        held.set(name, Object.assign(new Image(), { src, onload: () => viewport.redraw() }));
        if (held.size > 400) held.delete(held.keys().next().value);
      }
      const image = held.get(name);
      const [x1, y1, x2, y2] = viewport
        .toScreen([x, y, x + 1, y + 1].map((at) => at / across))
        .map(Math.round);
      if (image?.complete && image.naturalWidth) context.drawImage(image, x1, y1, x2 - x1, y2 - y1);
    }
  }
  context.globalAlpha = 1;
}
