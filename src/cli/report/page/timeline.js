// SPDX-License-Identifier: MIT
// The time axis that every plot shares: its ticks, the cursor, the hover values and zooming.
//
// A plot has a `heading`, a `height`, `draw(view)`, which gives its picture and its labels as
// [y, text], and `describe(time, y, view)`, which gives the lines of its tip.

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * (1 - 1e-9));
}

function timeStep(least) {
  const steps = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
  if (least <= 10) return roundStep(least);
  return steps.find((step) => step >= least) ?? 86400 * Math.max(1, roundStep(least / 86400));
}

function makeView(start, end, width) {
  const step = timeStep((end - start) * 90 / width);
  const first = Math.ceil(start / step);
  const count = Math.max(0, Math.min(100, Math.floor(end / step) - first + 1));
  return {
    start, end, width, step,
    ticks: Array.from({ length: count }, (_, index) => (first + index) * step),
    // Held near the picture, since browsers misdraw what lies very far outside it.
    x: (time) => Math.round(Math.max(-10, Math.min(width + 10, (time - start) / (end - start) * width)) * 10) / 10,
    timeAt: (x) => start + x / width * (end - start),
  };
}

const axisPlot = {
  height: 22,
  draw(view) {
    const texts = view.ticks.map((time) => {
      const x = view.x(time);
      const anchor = x < 25 ? "start" : x > view.width - 25 ? "end" : "middle";
      return svg("text", { x, y: 15, "text-anchor": anchor }, moment(time, view.step));
    });
    return { picture: svg("svg", {}, texts), labels: [] };
  },
  describe: () => [],
};

class Timeline {
  constructor(plots, start, end) {
    this.whole = this.range = [start, end];
    this.tip = html("div", { id: "tip", hidden: "" });
    this.rows = [axisPlot, ...plots].map((plot) => this.makeRow(plot));
    const hatch = svg("pattern",
      { id: "hatch", width: 6, height: 6, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
      svg("line", { x1: 3, x2: 3, y1: 0, y2: 6 }));
    this.body = html("div", {}, this.rows.map((row) => row.node), this.tip,
      svg("svg", { width: 0, height: 0, style: "position: absolute" }, hatch));
    addEventListener("resize", () => this.draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  makeRow(plot) {
    const labels = html("div", { class: "labels" });
    const area = html("div", { class: "area", style: `height: ${plot.height}px` });
    const node = html("div", { class: plot.heading ? "plot" : "axis" },
      plot.heading && html("div", { class: "heading" }, plot.heading), html("div", { class: "row" }, labels, area));
    const xOf = (event) => Math.max(0, Math.min(this.view.width, event.clientX - area.getBoundingClientRect().left));

    area.addEventListener("pointermove", (event) => {
      this.showCursor(xOf(event), this.dragStart ?? xOf(event));
      const y = event.clientY - area.getBoundingClientRect().top;
      this.showTip(event, plot.describe(this.view.timeAt(xOf(event)), y, this.view));
    });
    area.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.dragStart = xOf(event);
      area.setPointerCapture(event.pointerId);
    });
    area.addEventListener("pointerup", (event) => this.zoom(this.dragStart ?? xOf(event), xOf(event)));
    area.addEventListener("pointerleave", () => this.leave());
    area.addEventListener("dblclick", () => this.draw(this.whole));
    return { plot, labels, area, node };
  }

  draw(range = this.range) {
    this.range = range;
    this.view = makeView(...range, Math.max(1, this.rows[0].area.clientWidth));
    for (const { plot, labels, area } of this.rows) {
      const drawn = plot.draw(this.view);
      area.replaceChildren(drawn.picture);
      labels.replaceChildren(...drawn.labels.map(([y, text]) =>
        html("span", { style: `top: ${y}px`, title: text }, text)));
    }
  }

  zoom(from, to) {
    const range = [Math.min(from, to), Math.max(from, to)].map(this.view.timeAt);
    this.dragStart = undefined;
    if (Math.abs(to - from) < 5 || range[1] - range[0] < 1e-5) return;
    this.leave();
    this.draw(range);
  }

  showCursor(from, to) {
    this.body.style.cssText =
      `--cursor: block; --cursor-left: ${Math.min(from, to)}px; --cursor-width: ${Math.abs(to - from)}px`;
  }

  showTip(event, lines) {
    this.tip.hidden = !lines.length;
    this.tip.replaceChildren(...lines.map((line) => html("div", { class: "key" }, line)));
    const { width, height } = this.tip.getBoundingClientRect();
    const fits = event.clientX + width + 34 < innerWidth;
    this.tip.style.left = `${Math.max(0, fits ? event.clientX + 14 : event.clientX - width - 14)}px`;
    this.tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - height - 4))}px`;
  }

  leave() {
    this.dragStart = undefined;
    this.body.style.cssText = "";
    this.tip.hidden = true;
  }
}
