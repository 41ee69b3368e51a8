// A canvas that pans and zooms, for the picture and for the map.

const CLICK = 4; // Pixels that the pointer may slip during a click.

export class Viewport {
  /**
   * `draw(context)` paints in screen pixels. `press(point, event)` may return `{move, release}` to
   * take a drag for itself; any other drag pans. `click` and `hover` are given a screen point.
   */
  constructor(canvas, handlers) {
    Object.assign(this, {
      canvas,
      handlers,
      scale: 1,
      centre: [0, 0],
      size: [0, 0],
      limits: [0, Infinity],
    });
    new ResizeObserver(() => this.resize()).observe(canvas);
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.press(event));
    canvas.addEventListener("pointermove", (event) =>
      this.drag ? this.move(event) : handlers.hover(this.point(event)),
    );
    canvas.addEventListener("pointerup", (event) => this.release(event));
    canvas.addEventListener("pointercancel", () => (this.drag = null));
  }

  toScreen(point) {
    return point.map(
      (value, i) => (value - this.centre[i % 2]) * this.scale + this.size[i % 2] / 2,
    );
  }

  toWorld(point) {
    return point.map(
      (value, i) => (value - this.size[i % 2] / 2) / this.scale + this.centre[i % 2],
    );
  }

  point(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** Show all of `bounds`, and keep doing so as the window changes until the user moves. */
  fit(bounds, margin, closest) {
    this.fitted = [bounds, margin, closest];
    this.resize();
  }

  resize() {
    const { clientWidth, clientHeight } = this.canvas;
    if (!clientWidth || !clientHeight) return;
    this.size = [clientWidth, clientHeight];
    if (this.fitted) {
      const [[x1, y1, x2, y2], margin, closest] = this.fitted;
      this.scale = Math.min(
        (clientWidth - 2 * margin) / (x2 - x1),
        (clientHeight - 2 * margin) / (y2 - y1),
        closest,
      );
      this.centre = [(x1 + x2) / 2, (y1 + y2) / 2];
      this.limits = [this.scale * (this.handlers.farthest ?? 0.5), closest];
      this.glide = null;
    }
    this.redraw();
  }

  /** Ease to `scale`, bringing the world's `anchor` to the screen point `spot`. */
  zoom(scale, anchor, spot = this.size.map((side) => side / 2)) {
    const to = Math.min(Math.max(scale, this.limits[0]), this.limits[1]);
    this.glide = {
      from: this.scale,
      to,
      anchor,
      start: this.toScreen(anchor),
      spot,
      began: performance.now(),
    };
    this.fitted = null;
    this.redraw();
  }

  zoomBy(factor, spot = this.size.map((side) => side / 2)) {
    this.zoom((this.glide?.to ?? this.scale) * factor, this.toWorld(spot), spot);
  }

  wheel(event) {
    event.preventDefault();
    const speed = event.deltaMode ? 0.06 : event.ctrlKey ? 0.01 : 0.0022; // Lines, a pinch, or pixels.
    this.zoomBy(Math.exp(-event.deltaY * speed), this.point(event));
  }

  press(event) {
    if (event.button > 1) return;
    const start = this.point(event);
    this.canvas.setPointerCapture(event.pointerId);
    this.glide = null;
    const own = event.button === 0 && this.handlers.press?.(start, event);
    this.drag = { start, own, centre: this.centre, moved: false };
  }

  move(event) {
    const { drag } = this;
    const point = this.point(event);
    drag.moved ||= Math.hypot(point[0] - drag.start[0], point[1] - drag.start[1]) > CLICK;
    if (!drag.moved) return;
    if (drag.own) drag.own.move(point);
    else {
      this.centre = drag.centre.map((value, i) => value - (point[i] - drag.start[i]) / this.scale);
      this.fitted = null;
    }
    this.redraw();
  }

  release(event) {
    const { drag } = this;
    this.drag = null;
    if (drag && !drag.moved) this.handlers.click(this.point(event));
    else if (drag?.own) drag.own.release();
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.glide) this.advance();
      const { canvas } = this;
      const [width, height] = this.size.map((side) => Math.round(side * devicePixelRatio));
      if (canvas.width !== width || canvas.height !== height)
        Object.assign(canvas, { width, height });
      const context = canvas.getContext("2d");
      context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
      context.clearRect(0, 0, ...this.size);
      context.save();
      this.handlers.draw(context);
      context.restore();
    });
  }

  advance() {
    const { from, to, anchor, start, spot, began } = this.glide;
    const share = 1 - (1 - Math.min((performance.now() - began) / 160, 1)) ** 3;
    this.scale = from * (to / from) ** share;
    this.centre = anchor.map(
      (value, i) =>
        value - (start[i] + (spot[i] - start[i]) * share - this.size[i] / 2) / this.scale,
    );
    if (share < 1) this.redraw();
    else this.glide = null;
  }
}
