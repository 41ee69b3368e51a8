// Decoded pictures: the one in view, and its neighbours ready for the next key.

import { request } from "./api.js";

const held = new Map();

export function imageOf(number) {
  if (!held.has(number)) {
    const stop = new AbortController();
    const image = request(`pictures/${number}/image`, { signal: stop.signal })
      .then((response) => response.blob())
      .then((blob) => createImageBitmap(blob));
    const entry = { image, stop };
    // A failure is not remembered, since the file may be put back.
    image.catch(() => held.get(number) === entry && held.delete(number));
    held.set(number, entry);
  }
  return held.get(number).image;
}

/** A decoded photo takes up to 200 MB, so the others are let go at once. */
export function holdOnly(numbers) {
  for (const [number, { image, stop }] of held) {
    if (numbers.includes(number)) continue;
    held.delete(number);
    stop.abort();
    image.then(
      (bitmap) => bitmap.close(),
      () => {},
    );
  }
}
