// Lanes of bars above a ruler, which can be zoomed. The offline page and the review page share it.

const MAX_ROWS = 5;
const MOST_POINTS = 800;
const LEAST_SHOWN_S = 2;
const TICK_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];

/** Strings among the children become text, never markup. */
export function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Hours are written only for a video that lasts one. */
export function clock(seconds, duration = seconds, digits = 1) {
  const rounded = Number(seconds.toFixed(digits));
  const minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  if (duration < 3600) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

export class Timeline {
  duration = 1;
  time = 0;
  from = 0; // The first second in view.
  shown = 1; // How many seconds are in view.
  isHeld = false; // While the user drags, the view stays where it is.
  lanes = element("div", { id: "lanes", className: "lanes" });
  #playhead = element("div", { id: "playhead" });
  #band = element("div", { id: "band", hidden: true });
  #ruler = element("div", { id: "ruler", className: "axis" });
  #thumb = element("div");
  #overview = element("div", { id: "overview", title: "Drag to move along" }, this.#thumb);
  #root;
  #stacked = [];
  #running = [];
  #marked = null;

  constructor(root, seek) {
    this.#root = root;
    root.append(this.lanes, element("div", { id: "scale" }, this.#ruler, this.#overview));
    root.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    followPointer(this.#ruler, (x) => seek(this.timeAt(x)));
    followPointer(this.#overview, (x) => {
      this.view(this.duration * shareOf(this.#overview, x) - this.shown / 2, this.shown);
    });
    new ResizeObserver(() => this.#drawRuler()).observe(this.#ruler);
  }

  reset(duration) {
    this.#root.ariaValueMax = this.duration = duration;
    this.#stacked = [];
    this.#marked = null;
    this.time = 0;
    this.view(0, duration);
  }

  /**
   * A lane is {label, spans, hint}, and a span is {start, end, className, text, title}, with no end
   * for a point. Each lane's element has its `label`, and each bar's its `span`.
   *
   * A lane may also have a `heading` of nodes, a `style`, and a `curve` of {times, levels}: bytes
   * at even steps between two times. A span that `isRunning` reaches to the playhead.
   */
  setLanes(lanes) {
    this.#stacked = lanes.map((lane) => ({ ...lane, rows: stack(lane.spans) }));
    this.#drawLanes();
  }

  /** The view follows the playhead, unless the user has moved it away and `reveal` is false. */
  setTime(time, reveal = false) {
    const follows = !this.isHeld && (reveal || this.#sees(this.time));
    this.time = time;
    Object.assign(this.#root, { ariaValueNow: time, ariaValueText: clock(time, this.duration) });
    if (follows && !this.#sees(time)) this.view(time - this.shown / 5, this.shown);
    else this.#drawCursors();
  }

  /** Shades a stretch across all lanes, or none for null. */
  mark(stretch) {
    this.#marked = stretch;
    this.#drawCursors();
  }

  view(from, shown) {
    this.shown = this.#allowed(shown);
    this.from = clamp(from, 0, this.duration - this.shown);
    this.#drawLanes();
    this.#drawRuler();
  }

  zoom(factor, around = this.#sees(this.time) ? this.time : this.from + this.shown / 2) {
    const shown = this.#allowed(this.shown / factor);
    this.view(around - ((around - this.from) * shown) / this.shown, shown);
  }

  timeAt(clientX) {
    return clamp(this.from + this.shown * shareOf(this.#ruler, clientX), 0, this.duration);
  }

  get secondsPerPixel() {
    return this.shown / Math.max(this.#ruler.clientWidth, 140);
  }

  #allowed = (shown) => clamp(shown, LEAST_SHOWN_S, this.duration);
  #sees = (time) => this.from <= time && time <= this.from + this.shown;
  #percent = (time) => clamp((100 * (time - this.from)) / this.shown, 0, 100);

  #place({ start, end }) {
    const left = this.#percent(start);
    return `left:${left}%;width:${this.#percent(end ?? start) - left}%`;
  }

  #wheel(event) {
    const sideways = event.deltaX || (event.shiftKey ? event.deltaY : 0);
    if (event.ctrlKey || event.metaKey) {
      this.zoom(2 ** (-clamp(event.deltaY, -30, 30) / 60), this.timeAt(event.clientX));
    } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
      this.view(this.from + sideways * this.secondsPerPixel, this.shown);
    } else return;
    event.preventDefault();
  }

  #drawLanes() {
    const inView = ({ start, end, isRunning }) =>
      isRunning || (start <= this.from + this.shown && (end ?? start) >= this.from);
    const bar = (span, row) => {
      const { className, title, text } = span;
      const style = `${this.#place(span)};--row:${row}`;
      return element("div", { className: `bar ${className}`, style, title, span }, text);
    };
    this.lanes.replaceChildren(
      ...this.#stacked.flatMap(({ label, heading = [label], style = "", curve, hint, rows }) => [
        element("span", { title: label, style }, ...heading),
        element(
          "div",
          { className: "lane", style: `--rows:${rows.length};${style}`, label },
          ...(curve ? [this.#plot(curve)] : []),
          ...rows.flatMap((spans, row) => spans.filter(inView).reverse().map((s) => bar(s, row))),
          ...(hint ? [element("em", {}, hint)] : []),
        ),
      ]),
    );
    this.#running = [...this.lanes.querySelectorAll(".bar")].filter(({ span }) => span.isRunning);
    this.#ruler.style.setProperty("--lanes", `${this.lanes.offsetHeight}px`);
    this.#drawCursors();
  }

  // Where there are more levels than points, each point takes their highest.
  #plot({ times: [first, last], levels }) {
    const step = (last - first) / (levels.length - 1) || 1;
    const [from, to] = [this.from, this.from + this.shown].map((time) => (time - first) / step);
    const each = Math.ceil((to - from) / MOST_POINTS);
    const points = [];
    for (
      let at = Math.max(Math.floor(from), 0);
      at < Math.min(to + each, levels.length);
      at += each
    ) {
      const level = Math.max(...levels.subarray(at, at + each));
      points.push([(100 * (at + (each - 1) / 2 - from)) / (to - from), 100 - level / 2.55]);
    }
    const corners = points.length
      ? [[points[0][0], 100], ...points, [points.at(-1)[0], 100]]
      : [[0, 0]];
    const style = `clip-path:polygon(${
      corners.map(([x, y]) => `${x.toFixed(2)}% ${y.toFixed(0)}%`)
    })`;
    return element("div", { className: "curve", style });
  }

  #drawRuler() {
    const least = 70 * this.secondsPerPixel;
    const step = TICK_STEPS.find((each) => each >= least) ?? 3600 * Math.ceil(least / 3600);
    const ticks = [];
    for (let at = Math.ceil(this.from / step); at * step <= this.from + this.shown; at++) {
      const text = clock(at * step, this.duration, step < 1 ? 1 : 0);
      ticks.push(element("span", { style: `left:${this.#percent(at * step)}%` }, text));
    }
    this.#ruler.replaceChildren(this.#band, this.#playhead, ...ticks);
    this.#ruler.style.setProperty("--lanes", `${this.lanes.offsetHeight}px`);
    const [left, width] = [this.from, this.shown].map((time) => (100 * time) / this.duration);
    this.#thumb.style = `left:${left}%;width:${width}%`;
    this.#overview.style.visibility = this.shown < this.duration ? "" : "hidden";
    this.#drawCursors();
  }

  #drawCursors() {
    this.#playhead.style.left = `${this.#percent(this.time)}%`;
    this.#playhead.hidden = !this.#sees(this.time);
    for (const bar of this.#running) {
      const [start, end] = [bar.span.start, this.time].sort((a, b) => a - b);
      bar.style = `${this.#place({ start, end })};--row:${bar.style.getPropertyValue("--row")}`;
    }
    this.#band.hidden = !this.#marked;
    if (this.#marked) this.#band.style = this.#place(this.#marked);
  }
}

// Each span takes the first row where it touches no other. In the last row, the first is on top.
function stack(spans) {
  const rows = [[]];
  const apart = (a, b) => (a.end ?? a.start) <= b.start || (b.end ?? b.start) <= a.start;
  for (const span of spans) {
    const row = rows.findIndex((held) => held.every((other) => apart(span, other)));
    (rows[row < 0 ? Math.min(rows.length, MAX_ROWS - 1) : row] ??= []).push(span);
  }
  return rows;
}

function shareOf(target, clientX) {
  const { left, width } = target.getBoundingClientRect();
  return (clientX - left) / width;
}

function followPointer(target, use) {
  target.onpointerdown = (event) => {
    if (event.button) return;
    target.setPointerCapture(event.pointerId);
    use(event.clientX);
  };
  target.onpointermove = (event) => target.hasPointerCapture(event.pointerId) && use(event.clientX);
}
