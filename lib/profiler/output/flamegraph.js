// SPDX-License-Identifier: MIT
// Zoom and search for the flame graph of svg.c. Names are only ever set as text.
"use strict";

const SVG = "http://www.w3.org/2000/svg";
const HTML = "http://www.w3.org/1999/xhtml";
const HINT = "Click a frame to zoom. / searches, Esc goes back.";
// In pixels.
const NARROWEST_FRAME = 1;
const NARROWEST_LABEL = 24;

const page = document.documentElement;
const headerHeight = Number(page.dataset.header);
const rowHeight = Number(page.dataset.row);
const byId = id => document.getElementById(id);
const names = byId("names").textContent.split("\n");
const root = readTree();
const compares = root.before > 0;
const nodeOf = new WeakMap();

let zoomed = root;
let matching = []; // by the index of a name

function readTree() {
  const path = [];
  for (const line of byId("nodes").textContent.trim().split("\n")) {
    const [depth, name, colour, before, after] = line.split(" ");
    const node = { depth: +depth, name: +name, colour, before: +before, after: +after,
                   parent: path[depth - 1], children: [] };
    node.parent?.children.push(node);
    path[node.depth] = node;
  }
  return path[0];
}

function add(parent, namespace, tag, attributes, text = "") {
  const element = document.createElementNS(namespace, tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const share = (node, side) => node[side] && node[side] / root[side];
const percent = part => `${(100 * part).toFixed(2)}%`;

function widthOf(node) {
  const side = compares ? byId("side").value : "after";
  return side === "both" ? (share(node, "before") + share(node, "after")) / 2 : share(node, side);
}

// Takes a node, or a sum of nodes.
function describe(weights) {
  const before = share(weights, "before"), after = share(weights, "after");
  const unit = weights.after === 1 ? page.dataset.unit.slice(0, -1) : page.dataset.unit;
  if (!compares) return `${weights.after.toLocaleString("en")} ${unit}, ${percent(after)}`;
  if (!before && after) return `new, ${percent(after)}`;
  if (before && !after) return `gone, was ${percent(before)}`;
  return `${percent(before)} before, ${percent(after)} after`;
}

function showDetails(node) {
  let figures = node ? describe(node) : "";
  if (node && !compares) {
    const own = node.children.reduce((rest, child) => rest - child.after, node.after);
    figures += `; self ${percent(own / root.after)}`;
  }
  byId("figures").textContent = figures;
  byId("name").textContent = node ? names[node.name] : HINT;
  byId("name").classList.toggle("quiet", !node);
}

function drawFrame(parent, node, left, width, pixels) {
  const frame = add(parent, SVG, "svg", {
    x: `${100 * left}%`, y: headerHeight + node.depth * rowHeight,
    width: `${100 * width}%`, height: rowHeight - 1 });
  frame.classList.toggle("above", node.depth < zoomed.depth);
  frame.classList.toggle("match", matching[node.name] === true);
  add(frame, SVG, "title", {}, `${names[node.name]} (${describe(node)})`);
  add(frame, SVG, "rect", { width: "100%", height: "100%", fill: `#${node.colour}` });
  if (width * pixels >= NARROWEST_LABEL) add(frame, SVG, "text", { x: 4, y: 13 }, names[node.name]);
  nodeOf.set(frame, node);
}

function draw() {
  while (zoomed.parent && !widthOf(zoomed)) zoomed = zoomed.parent;
  const frames = document.createDocumentFragment();
  const pixels = page.clientWidth || innerWidth, whole = widthOf(zoomed);
  let depth = zoomed.depth;

  for (let node = zoomed.parent; node; node = node.parent) drawFrame(frames, node, 0, 1, pixels);
  const queue = whole ? [[zoomed, 0, 1]] : [];
  for (let [node, left, width] of queue) {
    drawFrame(frames, node, left, width, pixels);
    depth = node.depth;
    for (const child of node.children) {
      width = widthOf(child) / whole;
      if (width * pixels >= NARROWEST_FRAME) queue.push([child, left, width]);
      left += width;
    }
  }
  byId("frames").replaceChildren(frames);
  byId("reset").disabled = zoomed === root;
  page.setAttribute("height", headerHeight + (depth + 2) * rowHeight);
}

function zoom(node) {
  zoomed = node;
  draw();
}

// The text counts both as it stands and as a regular expression, since C++ names are full of
// brackets. Case matters only if it has a capital.
function matcher(text) {
  const exact = text !== text.toLowerCase();
  const holds = name => (exact ? name : name.toLowerCase()).includes(text);
  try {
    const pattern = new RegExp(text, exact ? "" : "i");
    return name => holds(name) || pattern.test(name);
  } catch {
    return holds;
  }
}

// A stack counts once however many of its frames match, also if they are too narrow to draw.
function search() {
  const text = byId("search").value;
  const sum = { before: 0, after: 0 }, queue = text ? [root] : [];

  matching = text ? names.map(matcher(text)) : [];
  matching[root.name] = false;
  for (const node of queue) {
    if (matching[node.name]) {
      sum.before += node.before;
      sum.after += node.after;
    } else {
      for (const child of node.children) queue.push(child);
    }
  }
  byId("matched").textContent =
    !text ? "" : sum.before + sum.after ? `Matched: ${describe(sum)}` : "No match";
  draw();
}

function buildPanel() {
  const [title, subtitle] = ["title", "subtitle"].map(id => byId(id).textContent);
  byId("header").replaceChildren();
  const holder = add(byId("header"), SVG, "foreignObject", { width: "100%", height: headerHeight });
  const panel = add(holder, HTML, "div", { id: "panel" });
  const [top, middle, bottom] = [0, 1, 2].map(() => add(panel, HTML, "div", {}));

  add(top, HTML, "h1", { class: "wide" }, title);
  if (compares) {
    const side = add(top, HTML, "select", { id: "side", "aria-label": "Widths" });
    for (const value of ["both", "before", "after"])
      add(side, HTML, "option", { value }, `Widths: ${value}`);
    side.addEventListener("change", draw);
  }
  add(top, HTML, "button", { id: "reset" }, "Reset zoom").addEventListener("click", () => zoom(root));
  add(top, HTML, "input", { id: "search", type: "search", spellcheck: "false",
                            placeholder: "Search: text or regular expression" })
    .addEventListener("input", search);
  add(middle, HTML, "span", { class: "wide quiet" }, subtitle);
  add(middle, HTML, "span", { id: "matched" });
  add(bottom, HTML, "span", { id: "figures" });
  add(bottom, HTML, "span", { id: "name", class: "wide" });
  addEventListener("scroll", () => holder.setAttribute("y", Math.max(0, scrollY)));
}

function onKey(event) {
  const field = byId("search");
  if (event.key === "Escape" && field.value) {
    field.value = "";
    search();
  } else if (event.key === "Escape") {
    field.blur();
    zoom(root);
  } else if (event.key === "/" ? event.target !== field :
             event.key === "f" && (event.ctrlKey || event.metaKey)) {
    field.focus();
    field.select();
  } else {
    return;
  }
  event.preventDefault();
}

const nodeAt = event => nodeOf.get(event.target.closest("svg"));

buildPanel();
byId("frames").classList.add("live");
byId("frames").addEventListener("click", event => zoom(nodeAt(event) ?? zoomed));
page.addEventListener("mouseover", event => showDetails(nodeAt(event)));
addEventListener("keydown", onKey);
addEventListener("resize", draw);
showDetails();
draw();
