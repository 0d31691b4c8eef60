// Choosing nodes and time on the agenda, by dragging or by keyboard, to start a request.

/**
 * A row, and a step of time.
 * @typedef {{ row: number, step: number }} Cell
 */

/** A click asks for this many seconds, or for one step if that is longer. */
const CLICKED = 3600;

/** @type {Record<string, [number, number] | undefined>} */
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** @type {Choice | undefined} */
let choice;

/** A rectangle of cells, from where it began to where it has been taken. */
class Choice {
  /** @param {HTMLElement} plot */
  constructor(plot) {
    const board = /** @type {HTMLElement} */ (plot.parentElement);
    const { start, end, step, now, zone } = board.dataset;
    this.plot = plot;
    this.names = /** @type {HTMLAnchorElement[]} */ ([...board.querySelectorAll(".names a")]);
    this.hasGroups = board.classList.contains("groups");
    this.start = Number(start);
    this.seconds = Number(step);
    this.now = Number(now);
    this.steps = (Number(end) - this.start) / this.seconds;
    this.firstStep = Math.max(0, Math.floor((this.now - this.start) / this.seconds));
    this.zone = zone;
    this.anchor = { row: 0, step: this.firstStep };
    this.head = this.anchor;
    this.box = document.createElement("div");
    this.label = this.box.appendChild(document.createElement("span"));
    this.box.className = "selection";
    this.label.role = "status";
    // This also holds live updates back.
    this.box.dataset.busy = "";
  }

  /** @param {PointerEvent} event */
  cellAt({ clientX, clientY }) {
    const { left, top, width, height } = this.plot.getBoundingClientRect();
    const row = Math.floor(((clientY - top) / height) * this.names.length);
    return { row, step: Math.floor(((clientX - left) / width) * this.steps) };
  }

  /**
   * @param {Cell} cell
   * @param {boolean} extend
   */
  moveTo(cell, extend) {
    const step = Math.min(Math.max(cell.step, this.firstStep), this.steps - 1);
    const row = Math.min(Math.max(cell.row, 0), this.names.length - 1);
    this.head = { row: extend && this.hasGroups ? this.anchor.row : row, step };
    if (!extend) this.anchor = this.head;
    this.draw();
  }

  /** The first of each pair is in, and the second is out. */
  bounds() {
    const [one, other] = [this.anchor, this.head];
    const [top, bottom] = [Math.min(one.row, other.row), Math.max(one.row, other.row) + 1];
    const [left, right] = [Math.min(one.step, other.step), Math.max(one.step, other.step) + 1];
    const [from, to] = [left, right].map((step) => this.start + step * this.seconds);
    return { top, bottom, left, right, from, to, names: this.names.slice(top, bottom) };
  }

  draw() {
    const { top, bottom, left, right, from, to, names } = this.bounds();
    const [rows, steps] = [this.names.length, this.steps];
    const inset = [top / rows, 1 - right / steps, 1 - bottom / rows, left / steps];
    this.box.style.inset = inset.map((share) => `${share * 100}%`).join(" ");
    Object.assign(
      this.label.style,
      left < steps / 2 ? { left: 0, right: "" } : { left: "", right: 0 },
    );
    const free = names[0].dataset.free?.split(",").slice(left, right).map(Number);
    const nodes = names.length > 1 ? `${names.length} nodes` : names[0].firstChild?.textContent;
    const format = new Intl.DateTimeFormat("en-GB", {
      timeZone: this.zone,
      weekday: "short",
      day: "numeric",
      hour: "2-digit",
      minute: "2-digit",
    });
    const time = format.formatRange(from * 1000, to * 1000);
    const room = free ? `, about ${Math.min(...free)} free` : "";
    this.label.textContent = `${nodes}, ${time}${room}`;
    if (!this.box.isConnected) this.plot.append(this.box);
  }

  ask() {
    const { left, right, from, to, names } = this.bounds();
    const hostlist = names.map((name) => new URL(name.href).searchParams.get("hostlist")).join();
    const seconds = right - left === 1 ? Math.max(CLICKED, this.seconds) : to - from;
    const query = new URLSearchParams({ duration: `${seconds}s` });
    query.set(this.hasGroups ? "among" : "hostlist", hostlist);
    if (from > this.now) query.set("at", new Date(from * 1000).toISOString());
    location.assign(`/request?${query}`);
  }
}

function drop() {
  choice?.box.remove();
  choice = undefined;
}

document.addEventListener("pointerdown", (event) => {
  drop();
  const target = /** @type {Element} */ (event.target);
  const plot = target.closest(".plot:not(.still)");
  if (!(plot instanceof HTMLElement) || event.button !== 0 || target.closest("a")) return;
  const begun = new Choice(plot);
  const cell = begun.cellAt(event);
  if (cell.step < begun.firstStep) return;
  choice = begun;
  choice.moveTo(cell, false);
  plot.setPointerCapture(event.pointerId);
});

/** @param {PointerEvent} event */
function dragged(event) {
  return choice?.plot.hasPointerCapture(event.pointerId) ? choice : undefined;
}

document.addEventListener("pointermove", (event) => {
  const held = dragged(event);
  held?.moveTo(held.cellAt(event), true);
});
document.addEventListener("pointerup", (event) => dragged(event)?.ask());
document.addEventListener("pointercancel", drop);
document.addEventListener("focusout", ({ target }) => target === choice?.plot && drop());
window.addEventListener("pageshow", drop);

document.addEventListener("keydown", (event) => {
  const [plot, arrow] = [event.target, ARROWS[event.key]];
  if (event.key === "Escape") return drop();
  if (!(plot instanceof HTMLElement && plot.matches(".plot:not(.still)")) || event.altKey) return;
  if (event.key === "Enter" && choice) return choice.ask();
  if (!arrow && event.key !== "Enter") return;
  event.preventDefault();
  // The first key only shows where the choice begins.
  const [down, across] = (choice && arrow) ?? [0, 0];
  choice ??= new Choice(plot);
  if (choice.firstStep >= choice.steps) return drop();
  choice.moveTo({ row: choice.head.row + down, step: choice.head.step + across }, event.shiftKey);
  choice.box.scrollIntoView({ block: "nearest" });
});
