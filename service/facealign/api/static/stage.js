// The photo, the patch that can be dragged over it, and the marks drawn on both.

export const MAX_SIDE = 1600;

const clamp = (value) => Math.min(1, Math.max(0, value));

function svg(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

function circles(points, r) {
  const arc = `a${r} ${r} 0 1 0`;
  return points.map(({ x, y }) => `M${x - r} ${y}${arc} ${2 * r} 0${arc} ${-2 * r} 0`).join("");
}

export class Stage {
  /** The patch's centre and width, as shares of the photo's width and height. */
  #patch = { x: 0.5, y: 0.5, width: 0.3 };

  constructor(root, onPatchMoved) {
    this.root = root;
    [this.canvas, this.patchElement, this.marks] = root.children;
    const move = (x, y) => {
      this.placePatch({ x: clamp(x), y: clamp(y) });
      onPatchMoved();
    };
    this.#listenForDrags(move);
    this.#listenForArrows(move);
  }

  show(source, width, height) {
    const scale = Math.min(1, MAX_SIDE / Math.max(width, height));
    this.canvas.width = Math.ceil(width * scale);
    this.canvas.height = Math.ceil(height * scale);
    const context = this.canvas.getContext("2d");
    context.imageSmoothingQuality = "high";
    context.fillStyle = "#fff";
    context.fillRect(0, 0, this.canvas.width, this.canvas.height);
    context.drawImage(source, 0, 0, this.canvas.width, this.canvas.height);
    this.root.style.setProperty("--aspect", width / height);
    this.placePatch({});
  }

  get covered() {
    return !this.patchElement.hidden;
  }

  set covered(on) {
    this.patchElement.hidden = !on;
  }

  placePatch(change) {
    Object.assign(this.#patch, change);
    const [left, top, width, height] = this.#patchBox().map((share) => `${100 * share}%`);
    Object.assign(this.patchElement.style, { left, top, width, height });
  }

  /** The photo as it is shown, with the patch if there is one, as a JPEG. */
  snapshot() {
    const { width, height } = this.canvas;
    const copy = Object.assign(document.createElement("canvas"), { width, height });
    const context = copy.getContext("2d");
    context.drawImage(this.canvas, 0, 0);
    if (this.covered) {
      context.scale(width, height);
      context.fillStyle = getComputedStyle(this.patchElement).backgroundColor;
      context.fillRect(...this.#patchBox());
    }
    return new Promise((resolve) => copy.toBlob(resolve, "image/jpeg", 0.92));
  }

  draw(answer, contours, chosen) {
    this.marks.replaceChildren();
    if (!answer) return;
    // The centre of the top left pixel is (0, 0).
    this.marks.setAttribute("viewBox", `-0.5 -0.5 ${answer.image.width} ${answer.image.height}`);
    answer.faces.forEach(({ landmarks, box }, place) => {
      const r = Math.max(box.width, box.height) / 55;
      const lines = contours.map(({ points, closed }) => {
        const corners = points.map((i) => `${landmarks[i].x} ${landmarks[i].y}`);
        return `M${corners.join("L")}${closed ? "Z" : ""}`;
      });
      const dots = circles(landmarks.filter((point) => point.visible), r);
      const rings = circles(landmarks.filter((point) => !point.visible), r);
      const group = svg("g", { class: place === chosen ? "" : "other" });
      for (const [kind, d, width] of [
        ["contour", lines.join(""), 0.35],
        ["shadow", rings, 0.9],
        ["inferred", rings, 0.55],
        ["visible", dots, 0.25],
      ]) {
        group.append(svg("path", { class: kind, d, "stroke-width": width * r }));
      }
      this.marks.append(group);
    });
  }

  #patchBox() {
    const { x, y, width } = this.#patch;
    const height = (0.5 * width * this.canvas.width) / this.canvas.height;
    return [x - width / 2, y - height / 2, width, height];
  }

  #listenForDrags(move) {
    const patch = this.patchElement;
    const pointer = ({ clientX, clientY }) => {
      const { left, top, width, height } = this.canvas.getBoundingClientRect();
      return [(clientX - left) / width, (clientY - top) / height];
    };
    let grip;
    patch.addEventListener("pointerdown", (event) => {
      const [x, y] = pointer(event);
      grip = [this.#patch.x - x, this.#patch.y - y];
      patch.setPointerCapture(event.pointerId);
    });
    patch.addEventListener("pointermove", (event) => {
      if (!patch.hasPointerCapture(event.pointerId)) return;
      const [x, y] = pointer(event);
      move(x + grip[0], y + grip[1]);
    });
  }

  #listenForArrows(move) {
    const steps = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
    this.patchElement.addEventListener("keydown", (event) => {
      if (!(event.key in steps)) return;
      event.preventDefault();
      const [across, down] = steps[event.key];
      const [, , width, height] = this.#patchBox();
      move(this.#patch.x + (across * width) / 10, this.#patch.y + (down * height) / 5);
    });
  }
}
